// The words after `/workflows run`.
import { Refusal } from "../../common/errors.js";
import { suggest } from "../../common/suggest.js";
import { buildRequest, FLAG_NAMES, type Flag, RUN_FLAGS, requireValue } from "../../protocol/flags.js";
import type { LaunchRequest } from "../../protocol/launch.js";
import { removedName } from "../../protocol/removed.js";
import { nextToken } from "../slash/words.js";

function flagNamed(name: string): Flag {
  const flag = RUN_FLAGS.find((known) => known.name === name);
  if (flag) return flag;
  const removed = removedName("launch", [name]);
  if (removed) throw new Refusal("launch_policy_refused", removed);
  const [stem = ""] = name.split("=");
  const hint = FLAG_NAMES.includes(stem) ? ` Write "${name.replace("=", " ")}".` : suggest(stem, FLAG_NAMES);
  throw new Refusal(
    "invalid_request",
    `Unknown option ${name}.${hint} Input that starts with dashes goes after " -- ".`,
  );
}

/** Taken as input, a `--rehearse` or a budget at the end of the line would start a paid, unbounded run. */
function plainInput(text: string): string {
  const input = text.trimEnd();
  const [last, beforeLast] = input.slice(-400).split(/\s+/).reverse();
  const late = RUN_FLAGS.find(({ name, value }) => name === (value ? beforeLast : last));
  if (!late) return input;
  throw new Refusal(
    "invalid_request",
    `Put ${late.name} before the input. If it is part of the input, start that with " -- ".`,
  );
}

/** `onTarget` hears the target as soon as it is read, so that a later refusal can name it. */
export function parseRun(line: string, cwd: string, onTarget: (target: string) => void): LaunchRequest {
  let target: string | undefined;
  let rest = line;
  const flags: [Flag, string][] = [];
  for (;;) {
    const text = rest.trimStart();
    if (/^--(\s|$)/.test(text)) return buildRequest(target, flags, text.slice(3), cwd);
    const isFlag = text.startsWith("--");
    if (text === "" || (!isFlag && target !== undefined)) return buildRequest(target, flags, plainInput(text), cwd);
    const word = nextToken(text);
    rest = word.rest;
    if (!isFlag) {
      target = word.token;
      onTarget(target);
      continue;
    }
    const flag = flagNamed(word.token);
    const value = flag.value ? nextToken(rest) : { token: "", rest };
    requireValue(flag, value.token);
    flags.push([flag, value.token]);
    rest = value.rest;
  }
}
