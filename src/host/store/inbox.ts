// A run's inbox: commands from other processes, one a line. Like all evidence, only its owner can write to it.
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { appendFile, assertReal } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { readPart } from "../../common/files.js";
import { commandSchema, type RunCommand } from "../../protocol/control.js";
import { pathOf, type RunFolder } from "./layout.js";
import { liveOwner } from "./owner.js";

const POLL_MS = 50;
const STOP_WAIT_MS = 10_000;
/** A gap this long between two polls was a suspension. */
const SUSPENDED_MS = 5000;

const letterSchema = z.object({ id: z.string(), command: commandSchema });

/** Gives the id by which the run's journal acknowledges the command. */
export function postCommand(folder: RunFolder, command: RunCommand): string {
  const id = randomUUID();
  // The first line break ends any line that a failed write has left unfinished.
  appendFile(pathOf(folder, "inbox"), `\n${JSON.stringify({ id, command })}\n`);
  return id;
}

/** Reads each line of an inbox once. While nothing is posted, a look costs one `stat`. */
class Letters {
  hasStop = false;
  private position = 0;

  constructor(private readonly path: string) {}

  /** Those posted since the last time. A line that is no command of this version is passed over. */
  read(): z.infer<typeof letterSchema>[] {
    const lines = attempted(() => this.newText())?.split("\n") ?? [];
    const letters = lines.flatMap((line) => (line && attempted(() => letterSchema.parse(JSON.parse(line)))) || []);
    this.hasStop ||= letters.some(({ command }) => command.name === "stop");
    return letters;
  }

  private newText(): string {
    const { size } = statSync(this.path);
    // It was removed, and made anew.
    if (size < this.position) this.position = 0;
    if (size === this.position) return "";
    const bytes = readPart(assertReal(this.path), size - this.position, this.position);
    const whole = bytes.lastIndexOf("\n") + 1;
    this.position += whole;
    return bytes.toString("utf8", 0, whole);
  }
}

/** Lists and followers ask about the same few runs again and again. */
const watched = new Map<string, Letters>();
const MAX_WATCHED = 32;

export function stopRequested(folder: RunFolder): boolean {
  const path = pathOf(folder, "inbox");
  const letters = watched.get(path) ?? new Letters(path);
  if (watched.size > MAX_WATCHED) watched.clear();
  watched.set(path, letters);
  letters.read();
  return letters.hasStop;
}

/** A stop only asks, so a launch right behind it gives the run time to end. */
export async function awaitStop(folder: RunFolder): Promise<void> {
  const deadline = performance.now() + STOP_WAIT_MS;
  while (stopRequested(folder) && liveOwner(folder) && performance.now() < deadline) await sleep(POLL_MS / 5);
}

/** The run's own end of its inbox. It polls, which also works on a shared disk, where change events do not. */
export class Inbox {
  private readonly taken = new Set<string>();
  private readonly timer: NodeJS.Timeout;

  /** `woke` is called after a suspension, during which another machine may have taken the run for dead. */
  constructor(
    private readonly folder: RunFolder,
    take: (command: RunCommand, id: string) => void,
    woke: () => void,
  ) {
    const letters = new Letters(pathOf(folder, "inbox"));
    let last = Date.now();
    this.timer = setInterval(() => {
      if (Date.now() - last > SUSPENDED_MS) woke();
      last = Date.now();
      for (const { id, command } of letters.read().filter(({ id }) => !this.taken.has(id))) {
        this.taken.add(id);
        take(command, id);
      }
    }, POLL_MS).unref();
  }

  /** Shows other processes a command that came from this one. A full disk must not keep it from being applied. */
  copy(command: RunCommand): void {
    attempted(() => this.taken.add(postCommand(this.folder, command)));
  }

  close(): void {
    clearInterval(this.timer);
  }
}
