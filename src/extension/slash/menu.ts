// Help with typing a command: its menu, and the completion of its arguments.
import type { AutocompleteItem } from "@mariozechner/pi-tui";
import { modeOf } from "../../host/runners/pi/adapter.js";
import { listPage } from "../tui/pages.js";
import { Screen } from "../tui/screen.js";
import { type Choice, type Command, helpOf, type Invocation, type Output, type Verb } from "./dispatch.js";

const verbsOf = ({ verbs }: Command) => verbs.map((verb) => ({ ...verb, value: verb.verb }));

export function menu(command: Command, invocation: Invocation): Output {
  const { ctx, perform } = invocation;
  if (modeOf(ctx) !== "tui") return helpOf(command);
  const screen = new Screen(invocation);
  const picker = <T extends Choice>(title: string, choices: T[], open: (choice: T) => unknown) =>
    listPage(screen, {
      title,
      items: () => choices,
      cells: ({ value, description }) => [value, screen.paint("muted", description)],
      empty: () => "There is nothing to choose from.",
      open,
    });
  const finish = ({ verb, fromMenu }: Verb, rest: string) => {
    const line = `${verb} ${rest}`.trimEnd();
    screen.close(() => (fromMenu === "prefill" ? ctx.ui.setEditorText(`/${command.name} ${line} `) : perform(line)));
  };
  return screen.open(
    picker(`/${command.name}`, verbsOf(command), async (verb) => {
      const { choices, fromMenu = "" } = verb;
      const picks = fromMenu === "pick" || fromMenu === "prefill";
      if (!picks || !choices) return finish(verb, picks ? "" : fromMenu);
      const offered = (await choices(ctx.cwd)).filter(({ value }) => value !== "last");
      screen.push(picker(verb.verb, offered, ({ value }) => finish(verb, value)));
    }),
  );
}

export async function complete(command: Command, cwd: string, line: string): Promise<AutocompleteItem[] | null> {
  const words = line.split(/\s+/);
  const word = words.pop() ?? "";
  const [typed, ...given] = words.filter(Boolean);
  const { choices, flags = [] } = command.verbs.find(({ verb }) => verb === typed) ?? {};
  const textStarts = ["--", ...flags.filter(({ takesRest }) => takesRest).map(({ name }) => name)];
  const isFlag = /^--./.test(word) && !given.some((each) => textStarts.includes(each));
  const options = flags.map(({ name, help }) => ({ value: name, description: help }));
  const offered = !typed ? verbsOf(command) : isFlag ? options : given.length === 0 ? await choices?.(cwd) : undefined;
  // With a list open, Enter would pick from it instead of running what is already complete.
  if (!offered || offered.some(({ value }) => value === word) || /^#?[0-9a-f]{4}$/.test(word)) return null;
  const wanted = word.replace(/^#/, "").toLowerCase();
  return offered
    .filter(({ value }) => (typed ? value.toLowerCase().includes(wanted) : value.startsWith(wanted)))
    .map(({ value, description }) => ({
      value: line.slice(0, line.length - word.length) + value,
      label: value,
      description,
    }));
}
