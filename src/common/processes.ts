// What this machine's processes are, from /proc on Linux and from `ps` elsewhere.
import { execFile, execFileSync } from "node:child_process";
import { closeSync, openSync, readFileSync, readlinkSync, writeSync } from "node:fs";
import { basename } from "node:path";
import { isMainThread } from "node:worker_threads";
import { processCpuMs } from "./clock.js";
import { attempted } from "./errors.js";
import { namesInFolder } from "./files.js";

const LINUX = process.platform === "linux";

/** The address of the server for workers. Whoever has it can run commands on them, so no command or tool gets it. */
export const REMOTE_VARIABLE = "PI_WORKFLOWS_REMOTE";

export interface Process {
  pid: number;
  parent: number;
  /** When it started. A process id can be reused; the pair cannot. */
  started: string;
}

/** Processes come and go while they are read, and other users' are closed to us. */
const proc = (path: string) => attempted(() => readFileSync(`/proc/${path}`, "utf8"));

function ps(...args: string[]): string {
  const env = { PATH: process.env.PATH, TZ: "UTC" };
  return attempted(() => execFileSync("ps", args, { encoding: "utf8", env, maxBuffer: 2 ** 28 })) ?? "";
}

let boot: string | undefined;
const bootId = () => (boot ??= proc("sys/kernel/random/boot_id")?.trim() ?? "");

/** The fields of a `stat` file, from the state on. */
const statOf = (path: string) =>
  proc(`${path}/stat`)
    ?.replace(/^.*\) /s, "")
    .split(" ");

/** Where the environment that a process began with lies in its memory, among the fields that `statOf` gives. */
const ENVIRONMENT_FIELD = 47;

/**
 * Linux shows every process of a user the environment that another began with, in /proc and so in `ps e`. This erases the
 * server's address there, and leaves it in `process.env`.
 */
export function hideRemoteVariable(): void {
  const address = process.env[REMOTE_VARIABLE];
  // A thread has only a copy of the environment, so its process would lose the variable.
  if (!LINUX || !address || !isMainThread) return;
  // Setting a variable moves it out of the memory that is about to be erased.
  process.env[REMOTE_VARIABLE] = address;
  attempted(() => {
    const start = Number(statOf("self")?.[ENVIRONMENT_FIELD]);
    const pairs = readFileSync("/proc/self/environ", "latin1").matchAll(
      RegExp(`(?<=^|\\0)${REMOTE_VARIABLE}=[^\\0]*`, "g"),
    );
    const memory = openSync("/proc/self/mem", "r+");
    try {
      for (const { 0: pair, index } of pairs) writeSync(memory, "\0".repeat(pair.length), start + index);
    } finally {
      closeSync(memory);
    }
  });
}

function listed(...which: string[]): Process[] {
  return [...ps("-o", "pid=,ppid=,state=,lstart=", ...which).matchAll(/^ *(\d+) +(\d+) +[^Z ]\S* +(.*)$/gm)].map(
    ([, pid, parent, started = ""]) => ({ pid: Number(pid), parent: Number(parent), started: started.trim() }),
  );
}

/** `undefined` for one that has ended, or that cannot be seen. */
export function processOf(pid: number | "self"): Process | undefined {
  if (!LINUX) return listed("-p", String(pid === "self" ? process.pid : pid))[0];
  const stat = statOf(String(pid));
  if (!stat || stat[0] === "Z") return undefined;
  return { pid: pid === "self" ? process.pid : pid, parent: Number(stat[1]), started: `${bootId()} ${stat[19]}` };
}

const idsOfAll = () => namesInFolder("/proc").map(Number).filter(Number.isInteger);
const cwdOf = (pid: number) => attempted(() => readlinkSync(`/proc/${pid}/cwd`));

export function allProcesses(): Process[] {
  return LINUX ? idsOfAll().flatMap((pid) => processOf(pid) ?? []) : listed("-ax");
}

/** Whether a process is a model's command, or belongs to another tool. */
type StartedBy = "command" | "tool";

/** How Node is about to start a process. `args` begins with its name. */
export interface SpawnOptions {
  file: string;
  args: string[];
  envPairs?: string[];
}

const markingLimit = (mark: string) => `ulimit -Sx ${mark} 2>/dev/null; `;

/**
 * Gives a process a mark, a number, that all its descendants inherit. It is in the environment, but daemons write their
 * titles over that. So on Linux a command also has it as its limit on file locks, which the kernel keeps and never applies.
 */
export function withMark<T extends SpawnOptions>(start: T, mark: string, origin: StartedBy): T {
  const { file, args, envPairs = [] } = start;
  const kept = envPairs.filter((pair) => !pair.startsWith(`${REMOTE_VARIABLE}=`));
  const marked = { ...start, envPairs: [...kept, `PI_WORKFLOW_${mark}=${origin}`] };
  if (!LINUX || origin !== "command" || basename(file) !== "bash") return marked;
  return { ...marked, args: [file, "-c", `${markingLimit(mark)}exec "$0" "$@"`, file, ...args.slice(1)] };
}

/** The same mark for a shell that we start ourselves, without the cost of a second shell. */
export function markedCommand(command: string, mark: string): { command: string; env: NodeJS.ProcessEnv } {
  const env = { [`PI_WORKFLOW_${mark}`]: "command", [REMOTE_VARIABLE]: undefined };
  return { command: (LINUX ? markingLimit(mark) : "") + command, env };
}

export function markedAs(mark: string, origin: StartedBy, among: Process[]): Process[] {
  const variable = `PI_WORKFLOW_${mark}=${origin}`;
  const limited = (pid: number) => origin === "command" && proc(`${pid}/limits`)?.includes(` ${mark} `);
  if (LINUX) return among.filter(({ pid }) => limited(pid) || proc(`${pid}/environ`)?.includes(variable));
  const lines = ps("-axEww", "-o", "pid=,command=").split("\n");
  const marked = new Set(lines.filter((line) => line.includes(variable)).map((line) => Number.parseInt(line, 10)));
  return among.filter(({ pid }) => marked.has(pid));
}

export function commandOf(pid: number): string {
  return (
    LINUX ? (proc(`${pid}/cmdline`) ?? "").replaceAll("\0", " ") : ps("-o", "command=", "-p", String(pid))
  ).trim();
}

/** Whether a process whose command line matches works in `dir`. Only Linux tells where, so elsewhere any counts. */
export function isRunningIn(dir: string, command: RegExp): boolean {
  if (!LINUX)
    return ps("-axww", "-o", "command=")
      .split("\n")
      .some((line) => command.test(line));
  return allProcesses().some(({ pid }) => cwdOf(pid) === dir && command.test(commandOf(pid)));
}

/** Whether any process works in `dir`, or under it. */
export async function hasProcessIn(dir: string): Promise<boolean> {
  const isThere = (cwd = "") => `${cwd}/`.startsWith(`${dir}/`);
  if (LINUX) return idsOfAll().some((pid) => isThere(cwdOf(pid)));
  const listing = await new Promise<string>((resolve) => {
    execFile("lsof", ["-w", "-d", "cwd", "-Fn"], { maxBuffer: 2 ** 28 }, (_error, stdout) => resolve(stdout));
  });
  return listing.split("\n").some((line) => line.startsWith("n") && isThere(line.slice(1)));
}

/** Names the set of processes among which an id means something: a container has its own, and so has each boot. */
export function idSpaceOf(pid: number | "self"): string | undefined {
  return attempted(() => `${bootId()} ${readlinkSync(`/proc/${pid}/ns/pid`)}`);
}

/** False in a container that was given its host's /proc, whose ids are not ours. */
export function idsAreOwn(): boolean {
  return !LINUX || attempted(() => readlinkSync("/proc/self")) === String(process.pid);
}

/** Sends a signal, or with 0 only asks. A negative id is a process group. False if there is no such process. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  return attempted(() => process.kill(pid, signal)) ?? false;
}

/** The system's id of the calling thread, or 0 where it has none to give. */
export function ownThreadId(): number {
  return Number(attempted(() => readlinkSync("/proc/thread-self").split("/").pop()) ?? 0);
}

/** Processor time of one of this process's threads, or for one without an id, of them all. */
export function threadCpuMs(threadId: number | undefined): number {
  if (!threadId) return processCpuMs();
  const stat = statOf(`self/task/${threadId}`) ?? [];
  // User and system time, in hundredths of a second.
  return (Number(stat[11] ?? 0) + Number(stat[12] ?? 0)) * 10;
}
