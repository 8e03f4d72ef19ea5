// Paths and text files, and the project that a folder belongs to.
import { hash } from "node:crypto";
import {
  closeSync,
  existsSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { attempted, codeOf, messageOf } from "./errors.js";
import { notJson } from "./json.js";
import { oneLine } from "./text.js";

export const STATE_DIR = ".locus-pi";

/** How every report starts, and so how one is told from a file of the user's. */
export const REPORT_START = "<!doctype html>\n<!-- pi-workflows report -->\n";

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}

export function isInside(root: string, path: string): boolean {
  const way = relative(root, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** The folder itself, then each one above it. */
export function ancestors(dir: string): string[] {
  return dirname(dir) === dir ? [dir] : [dir, ...ancestors(dirname(dir))];
}

/** Relative to the project where the path lies in it. */
export function displayPath(projectRoot: string, path: string): string {
  return isInside(projectRoot, path) ? relative(projectRoot, path).replaceAll(sep, "/") || "." : path;
}

/** Drops a byte-order mark, and refuses other encodings. */
function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not UTF-8 text; save it as UTF-8");
  }
}

const withLineFeeds = (text: string) => text.replace(/\r\n?/g, "\n");

/** For text that is parsed, where line ends mean nothing. */
export function decodeText(bytes: Uint8Array): string {
  return withLineFeeds(decode(bytes));
}

/** For text that a model reads. Line ends that differ may be the very subject, as in a diff, so they stay. */
export function decodeContent(bytes: Uint8Array): string {
  const text = decode(bytes);
  return [/\r\n/, /\r(?!\n)/, /(?<!\r)\n/].filter((end) => end.test(text)).length > 1 ? text : withLineFeeds(text);
}

export function readText(path: string): string {
  return decodeText(readFileSync(path));
}

/** Up to `maxBytes` of a file, from `start`. */
export function readPart(path: string, maxBytes: number, start = 0): Buffer {
  const file = openSync(path, "r");
  try {
    const room = Buffer.allocUnsafe(Math.min(fstatSync(file).size, maxBytes));
    return room.subarray(0, readSync(file, room, 0, room.length, start));
  } finally {
    closeSync(file);
  }
}

export const startsAsReport = (path: string) => readPart(path, REPORT_START.length).toString() === REPORT_START;

/** JSON that a person wrote. The engine's own message can span lines, and counts characters. */
export function parseTypedJson<T = unknown>(text: string): T {
  try {
    return JSON.parse(text);
  } catch (error) {
    const [, said = "", at] =
      messageOf(error).match(/^(.*?)(?: in JSON at position (\d+).*| is not valid JSON)?$/s) ?? [];
    const line = at ? ` on line ${text.slice(0, Number(at)).split("\n").length}` : "";
    const fix = "Use double quotes, and no comments, trailing commas or code fences";
    throw new Error(`it is not valid JSON${line} (${oneLine(said, 120)}). ${fix}`);
  }
}

/** For a script's input, where a number that was rounded would name another ticket or commit. */
export function parseExactJson<T = unknown>(text: string): T {
  const value = parseTypedJson<T>(text);
  const long = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"/g, "").match(/(?<![\d.])\d{16,}(?![\d.e])/gi);
  const problem = notJson(value);
  if (problem) throw new Error(problem);
  const rounded = long?.find((digits) => `${Number(digits)}` !== digits && BigInt(Number(digits)) !== BigInt(digits));
  if (rounded) throw new Error(`the number ${oneLine(rounded, 40)} would be rounded; give it as a string`);
  return value;
}

/** `undefined` where the file or folder does not exist. */
export function ifPresent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

// These three take what cannot be read, for whatever reason, as absent.
export const statOf = (path: string, followLinks = false): Stats | undefined =>
  attempted(() => (followLinks ? statSync : lstatSync)(path, { throwIfNoEntry: false }));
export const namesInFolder = (dir: string): string[] => attempted(() => readdirSync(dir)) ?? [];
export const jsonInFile = <T>(path: string): T | undefined => attempted(() => JSON.parse(readFileSync(path, "utf8")));

/** The inodes of the files that this process's output is redirected to. */
export function outputInodes(): number[] {
  return [1, 2].map((fd) => fstatSync(fd)).flatMap((stats) => (stats.isFile() ? [stats.ino] : []));
}

export interface Project {
  root: string;
  cwd: string;
}

/** The nearest folder that holds `.git`, else the working directory. */
export function findProject(workingDirectory: string): Project {
  const cwd = realpathSync.native(workingDirectory);
  // The folders of evidence pass for repositories, to keep git out of them.
  const isRoot = (dir: string) => existsSync(join(dir, ".git")) && basename(dirname(dir)) !== STATE_DIR;
  return { cwd, root: ancestors(cwd).find(isRoot) ?? cwd };
}
