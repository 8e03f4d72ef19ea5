// Ends the processes that a run, or a step on a worker, has left. They are known by the mark that they were started with.
import { randomInt } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { allProcesses, commandOf, idsAreOwn, markedAs, type Process, processOf, signalProcess } from "./processes.js";
import { count, listed, oneLine } from "./text.js";

const POLL_MS = 25;
/** How long a process has to tidy up, and how long it is then killed for while it keeps starting others. */
const POLLS = { polite: 40, all: 80 };

export const newMark = () => String(randomInt(10 ** 13, 10 ** 14));

function commandsOf(mark: string): Process[] {
  const all = allProcesses();
  const found = new Set(markedAs(mark, "command", all));
  for (const { pid } of found) for (const each of all) if (each.parent === pid) found.add(each);
  return [...found].filter(({ pid }) => pid !== process.pid);
}

const named = (processes: Process[]) => listed(processes.map(({ pid }) => `${oneLine(commandOf(pid), 60)} (${pid})`));

/** Ends the commands that have a mark. Gives what a person should be told. */
export async function endMarked(mark: string, whose: string): Promise<string[]> {
  let left = commandsOf(mark);
  const told = [];
  const ending = `Ended ${count(left.length, "process", "processes")} that ${whose} left running: ${named(left)}.`;
  if (left.length > 0 && idsAreOwn()) told.push(ending);
  for (let poll = 0; left.length > 0 && idsAreOwn() && poll < POLLS.all; poll++) {
    if (poll === 0 || poll >= POLLS.polite)
      for (const { pid } of left) signalProcess(pid, poll === 0 ? "SIGTERM" : "SIGKILL");
    await setTimeout(POLL_MS);
    // One that was known only by its parent has now lost it.
    const lingering = left.filter(({ pid, started }) => processOf(pid)?.started === started);
    left = [...new Map([...lingering, ...commandsOf(mark)].map((each) => [each.pid, each])).values()];
  }
  if (left.length > 0) told.push(`These could not be ended, so end them yourself: ${named(left)}.`);
  // What another tool started, such as a language server, may serve the parent too.
  const others = markedAs(mark, "tool", allProcesses());
  if (others.length > 0)
    told.push(`Still running, as an extension's tool started them for ${whose}: ${named(others)}.`);
  return told;
}
