// One command in real Pi, between two readings of the probe.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify, stripVTControlCharacters } from "node:util";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { piArgs } from "./real-pi.mjs";

const PROBE = join(PACKAGE_ROOT, "bench/probe.mjs");
const SETTLE_MS = 500;

function reading(cwd) {
  const path = join(cwd, "probe.json");
  const figures = JSON.parse(readFileSync(path, "utf8"));
  // A resume in this project would take the file for drift.
  rmSync(path);
  return figures;
}

export async function probeHeadless({ headless }, { cwd, command, requests }) {
  await headless([PACKAGE_ROOT, PROBE], ["/probe", command, "/probe"], requests, cwd);
  return reading(cwd);
}

/** In the TUI, under a tmux server of its own. Waits for each of `shows` to be drawn, then presses `leave`. */
export async function probeTerminal({ env, model }, { cwd, extension, command, requests, shows, leave }) {
  const dir = scratch({ drawn: "" });
  const tmux = (...words) =>
    promisify(execFile)("tmux", ["-u", "-f", "/dev/null", "-S", join(dir, "tmux"), ...words], { cwd, env });
  // All that was ever drawn, so that no frame is missed and looking starts no process.
  const sees = async (pattern) => {
    for (const deadline = Date.now() + 120_000; ; await setTimeout(25)) {
      const drawn = stripVTControlCharacters(readFileSync(join(dir, "drawn"), "utf8"));
      if (pattern.test(drawn)) return;
      assert.ok(Date.now() < deadline, `Pi never showed ${pattern}. It ended with:\n${drawn.slice(-3000)}`);
    }
  };
  const enter = async (line, ...patterns) => {
    // Pasting opens no completion list, which would take the Enter.
    await tmux("send-keys", "-l", `\x1b[200~${line}\x1b[201~\r`);
    for (const pattern of patterns) await sees(pattern);
  };
  model.requests.length = 0;
  const pi = ["pi", ...piArgs([extension, PROBE])];
  await tmux("new-session", "-d", "-x", 120, "-y", 40, ...pi, ";", "pipe-pane", `cat >> '${dir}/drawn'`);
  try {
    await sees(/\[Extensions\]/);
    await setTimeout(SETTLE_MS);
    await enter("/probe", /The probe is on/);
    const started = performance.now();
    await enter(command, ...shows);
    const ms = performance.now() - started;
    if (leave) await tmux("send-keys", leave);
    await setTimeout(SETTLE_MS);
    await enter("/probe", /The probe has saved/);
    assert.equal(model.requests.length, requests);
    return { ...reading(cwd), ms };
  } finally {
    await tmux("kill-session");
  }
}
