// Answers the guest's questions with this thread's Intl. The guest names an object by the arguments that make it, so
// it holds no handle, and any object here may be forgotten.
import { messageOf } from "../../common/errors.js";
import {
  type IntlReply,
  type IntlRequest,
  type Outline,
  pack,
  type Recipe,
  type Segment,
  unpack,
} from "../guest/builtins/from-v8.js";

// A script can tamper with the guest, so what the guest asks for is checked again out here.

/** V8 works outside the VM's memory limit, and Intl cannot be interrupted, so what they are given must be modest. */
const LIMITS = {
  "characters for Intl at once": 2 ** 22,
  "characters of locales and options": 2 ** 14,
  "items in a list for Intl": 10_000,
};

function within(size: number, what: keyof typeof LIMITS): void {
  if (size > LIMITS[what]) throw new RangeError(`The sandbox takes at most ${LIMITS[what]} ${what}.`);
}

/** A member that `owner` itself defines. Inherited ones, and `constructor`, lead to the rest of the thread's realm. */
export function own(owner: object, name: string, self: unknown = owner) {
  if (name === "constructor" || !Object.hasOwn(owner, name)) throw new TypeError(`The sandbox does not lend ${name}.`);
  return Reflect.get(owner, name, self);
}

const MAX_KEPT = 64;
/**
 * V8 does not count what an Intl object holds outside its heap, and would let a gigabyte of forgotten ones pile up. It does
 * count the ballast, a resizable buffer, whose untouched pages take no memory.
 */
const BALLAST_BYTES = 2 ** 19;
const MAX_SEGMENTS = 16_384;

const members = (owner: object) =>
  Object.entries(Object.getOwnPropertyDescriptors(owner)).filter(([name]) => name !== "constructor");

function classOf(name: string): new (...args: unknown[]) => object {
  return own(Intl, name);
}

/** What this Node's Intl has, so that the guest's has the same. */
function outline(): Outline {
  const names = members(Intl).map(([name]) => name);
  const classes = names
    .filter((name) => /^[A-Z]/.test(name))
    .map((name) => {
      const all = members(classOf(name).prototype);
      return {
        name,
        methods: all.filter(([, { get }]) => !get).map(([member]) => member),
        getters: all.filter(([, { get }]) => get).map(([member]) => member),
        listsLocales: "supportedLocalesOf" in classOf(name),
      };
    });
  return { classes, functions: names.filter((name) => /^(get|supported)/.test(name)) };
}

/** Up to `count` segments, starting with the one that holds `from`. */
function segmentsOf(segments: Intl.Segments, from: number, count: number): Segment[] {
  const found: Segment[] = [];
  for (let at = from; found.length < Math.min(count, MAX_SEGMENTS); ) {
    const next = segments.containing(at);
    if (!next) break;
    at = next.index + next.segment.length;
    found.push([next.index, at, next.isWordLike]);
  }
  return found;
}

function argumentsIn(settings: string): unknown[] {
  within(settings.length, "characters of locales and options");
  return unpack(settings);
}

function refusal(error: unknown): string {
  const reply: IntlReply = { error: messageOf(error), isRange: error instanceof RangeError };
  return pack(reply);
}

export class NodeIntl {
  private readonly kept = new Map<string, object>();

  /** Takes a packed `IntlRequest`, and gives a packed `IntlReply`. */
  answer(request: string): string {
    try {
      within(request.length, "characters for Intl at once");
      const value = this.compute(unpack(request));
      const reply: IntlReply = { value: value instanceof Intl.Locale ? String(value) : value };
      return pack(reply);
    } catch (error) {
      return refusal(error);
    }
  }

  /** A sort asks this of every pair, so only a refusal is packed. */
  collate(settings: string, a: string, b: string): number | string {
    try {
      return (this.made({ of: "Collator", settings }) as Intl.Collator).compare(a, b);
    } catch (error) {
      return refusal(error);
    }
  }

  private made({ of, settings }: Recipe): object {
    const kept = this.kept.get(of + settings);
    if (kept) return kept;
    const made = new (classOf(of))(...argumentsIn(settings));
    Object.assign(made, { ballast: new ArrayBuffer(BALLAST_BYTES, { maxByteLength: BALLAST_BYTES }) });
    if (this.kept.size === MAX_KEPT) this.kept.clear();
    this.kept.set(of + settings, made);
    return made;
  }

  private compute(request: IntlRequest): unknown {
    switch (request.t) {
      case "outline":
        return outline();
      case "make":
        return void this.made(request);
      case "member": {
        const made = this.made(request);
        const member = own(Object.getPrototypeOf(made), request.name, made);
        for (const list of request.args.filter(Array.isArray)) within(list.length, "items in a list for Intl");
        return typeof member === "function" ? member.apply(made, request.args) : member;
      }
      case "static":
        return own(request.of ? classOf(request.of) : Intl, request.name)(...argumentsIn(request.settings));
      case "segments":
        return segmentsOf((this.made(request) as Intl.Segmenter).segment(request.text), request.from, request.count);
      case "method":
        return this.callMethod(request);
    }
  }

  private callMethod({ of, name, self, settings }: IntlRequest & { t: "method" }): unknown {
    const [locales, options] = argumentsIn(settings);
    if (of === "String")
      return String(self)[name === "toLocaleLowerCase" ? name : "toLocaleUpperCase"](locales as string[]);
    if (of !== "Date") return (this.made({ of: "NumberFormat", settings }) as Intl.NumberFormat).format(self as number);
    const date = new Date(Number(self));
    const filled = !Number.isNaN(self) && dateOptions(name, options);
    if (!filled) return own(Date.prototype, name).call(date, locales, options);
    return (this.made({ of: "DateTimeFormat", settings: pack([locales, filled]) }) as Intl.DateTimeFormat).format(date);
  }
}

const DATE = { style: "dateStyle", shown: ["year", "month", "day"], others: ["weekday"] };
const TIME = {
  style: "timeStyle",
  shown: ["hour", "minute", "second"],
  others: ["dayPeriod", "fractionalSecondDigits"],
};

/**
 * The options of the `DateTimeFormat` that a date's `toLocale…String` would use, or nothing where it would throw. V8 makes a
 * new format for each call, which is slow and piles up, so the sandbox keeps its own.
 */
function dateOptions(method: string, given: unknown = {}): object | undefined {
  if (typeof given !== "object" || given === null) return undefined;
  const has = (name: string) => Reflect.get(given, name) !== undefined;
  const halves = method === "toLocaleDateString" ? [DATE] : method === "toLocaleTimeString" ? [TIME] : [DATE, TIME];
  if ([DATE, TIME].some((half) => has(half.style) && !halves.includes(half))) return undefined;
  if (halves.some(({ style, shown, others }) => [style, ...shown, ...others].some(has))) return given;
  return { ...given, ...Object.fromEntries(halves.flatMap(({ shown }) => shown.map((name) => [name, "numeric"]))) };
}
