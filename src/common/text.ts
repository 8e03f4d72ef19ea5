// Text for people, and plain readings of data that may be anything.

export function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

export function nonBlank(value: unknown): string | undefined {
  return typeof value === "string" && value.trim() !== "" ? value : undefined;
}

export function pick<T, K extends keyof T>(from: T, ...keys: K[]): Pick<T, K> {
  return Object.fromEntries(keys.map((key) => [key, from[key]])) as Pick<T, K>;
}

const UNSAFE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Text that cannot steer a terminal: control and reordering characters become visible marks. */
export function inert(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(UNSAFE, "\ufffd");
}

export function cut(text: string, max: number): string {
  return text.length <= max ? text : `${text.slice(0, max - 1).replace(/\p{Cs}$/u, "")}…`;
}

export function oneLine(text: string, max: number): string {
  // Cutting first keeps the cost small for a huge text.
  const head = text.trimStart().slice(0, max * 16);
  return cut(inert(head.replace(/\s+/g, " ").trimEnd()), max);
}

/** One line that a person can read: not blank, and free of control characters. */
export function isLabel(value: unknown): value is string {
  return typeof value === "string" && value.trim() !== "" && !/\p{Cc}/u.test(value);
}

export function slug(text: string, max: number): string {
  return text
    .slice(0, max * 4)
    .toLowerCase()
    .replace(/[^a-z0-9._-]+/g, "-")
    .replace(/^[-.]+|-+$/g, "")
    .slice(0, max);
}

/** `call-0007` */
export function numbered(prefix: string, n: number): string {
  return `${prefix}-${String(n).padStart(4, "0")}`;
}

export function count(n: number, noun: string, plural = `${noun}s`): string {
  // A process's first `toLocaleString` takes milliseconds, which every launch would wait for.
  const digits = Number.isInteger(n) && Math.abs(n) < 1000 ? n : n.toLocaleString("en-US");
  return `${digits} ${n === 1 ? noun : plural}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)}s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? `${minutes}m ${Math.floor(ms / 1000) % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function shortId(runId: string): string {
  return `#${runId.slice(-4)}`;
}

/** The first ten names, and how many are left out. */
export function listed(names: string[]): string {
  return names.slice(0, 10).join(", ") + (names.length > 10 ? ` and ${names.length - 10} more` : "");
}

/** A block of Markdown that nothing in `text` can end. */
export function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}${text.endsWith("\n") ? "" : "\n"}${fence}`;
}

/** For comparing what people type, whatever its letter case or Unicode form. */
export function folded(text: string): string {
  return text.normalize().toLowerCase();
}

/** In `pattern`, `*` stands for any text. */
export function matchesWildcard(pattern: string, text: string): boolean {
  if (!pattern.includes("*")) return pattern === text;
  const [head = "", ...rest] = pattern.split("*");
  const tail = rest.pop() ?? "";
  const end = rest.reduce(
    (from, part) => (text.includes(part, from) ? text.indexOf(part, from) + part.length : Number.POSITIVE_INFINITY),
    head.length,
  );
  return text.startsWith(head) && text.endsWith(tail) && end <= text.length - tail.length;
}

const SECRETS = [
  /\b(?:sk|pk|rk|xox[a-z])-[\w-]{8,}|\b(?:gh[a-z]|github_pat|npm|hf)_\w{16,}|\b(?:AKIA|AIza)[\w-]{16,}|\beyJ[\w-]+\.[\w.-]+/g,
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*/g,
  /(?<=\bbearer |\bauthorization\W{1,4}basic )[\w.~+/=-]{8,}/gi,
  /(?<=(?:key|token|secret|password|passwd)["']? ?[:=] ?["']?)[^\s"',&]{4,}/gi,
  /(?<=:\/\/[^\s/:@]{1,100}:)[^\s/@]+(?=@)/g,
];

export function redact(text: string): string {
  return SECRETS.reduce((rest, secret) => rest.replace(secret, "[redacted]"), text);
}

/** Anything less is a placeholder, such as `ollama` or `sk-no-key-required`, and a word that honest text has too. */
const isSecret = (key: string) => key.length >= 20 || (key.length >= 12 && /\d/.test(key) && /[a-z]/i.test(key));

/** A key that was read from a file can have spaces and line breaks, which it may lose on its way into a step's output. */
export const secretsIn = (keys: unknown[]) =>
  keys
    .flatMap((key) => (typeof key === "string" ? key.split("\n") : []))
    .map((line) => line.trim())
    .filter(isSecret);

/** JSON without these known secrets. */
export function masked(json: string, secrets: Iterable<string>): string {
  return [...secrets].reduce((rest, each) => rest.replaceAll(JSON.stringify(each).slice(1, -1), "[redacted]"), json);
}

/** Finds a folder's path in a text, but not the start of a sibling's longer name. */
export const mentionsOf = (dir: string) => new RegExp(`${dir.replace(/[^\w/]/g, "\\$&")}(?![\\w-])`, "g");
