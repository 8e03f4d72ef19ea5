// Asking the host for a step, in either dialect.
import { fieldsOf } from "../../common/text.js";
import { METHODS } from "../../model/dsl.js";
import type { Reply } from "../../model/record.js";
import type { Dialect } from "../../model/workflow.js";
import { aside, awaitable, type Branch, type Context, type Link, parse, rebuild, stringify } from "./link.js";
import { screen } from "./memory.js";
import { refuseInexact, refuseRestrictions } from "./values.js";
import { jsonSchemaOf, judge, outputOf, zodIn } from "./zod.js";

type Settle = (value: unknown) => void;

/** Settles a step on its event: plain text, or else the JSON of a `Reply`. It listens on if `goesOn` takes the value. */
function onReply(
  link: Link,
  site: Error,
  resolve: Settle,
  reject: Settle,
  goesOn?: (value: unknown) => boolean,
): number {
  const id = link.listen((text: string | undefined, json: string) => {
    const reply: Reply = text === undefined ? parse(json) : { value: text };
    if (!reply.error && goesOn?.(reply.value)) return;
    link.forget(id);
    if (reply.error) reject(rebuild(reply.error, site));
    else resolve(reply.value);
  });
  return id;
}

/** Gives `id`, unless its listener is done already. */
function ask(branch: Branch, id: number, kind: string, text: string | undefined, json: string | undefined) {
  const { link, phase } = branch;
  if (!link.atOnce.includes(kind)) link.bridge.step(id, branch.id, kind, text, phase, json);
  else link.tell(id, undefined, link.bridge.stepAtOnce(branch.id, kind, phase, json));
  return link.listens(id) ? id : undefined;
}

/** `encode` gives the options as JSON, and may refuse them. `decode` prepares the answer. */
export function agentCaller(context: Context, kind: string, encode: (options: unknown) => string, decode?: Decode) {
  return (prompt: unknown, options?: unknown, ignored?: unknown): Promise<unknown> =>
    awaitable(context, (branch, site, resolve, reject) => {
      if (ignored !== undefined && !Array.isArray(ignored)) refuseRestrictions("in a third argument", ignored);
      const zod = zodIn(options);
      const plain = zod ? { ...fieldsOf(options), schema: jsonSchemaOf(zod) } : options;
      const json = plain === undefined ? undefined : encode(plain);
      const answered = (value: unknown) => {
        try {
          if (zod) context.run(branch, () => void outputOf(zod, value, site).then(resolve, reject));
          else resolve(decode ? decode(value) : value);
        } catch (error) {
          reject(screen(error));
        }
      };
      const id = onReply(branch.link, site, answered, reject);
      if (zod) {
        const tell = (errors: string[]) => branch.link.send({ t: "verdict", errors });
        branch.link.judges.set(id, (submitted) => context.run(aside(branch), () => judge(zod, submitted, tell)));
      }
      // The host refuses a blank prompt, with the message that suits any other bad one.
      return ask(branch, id, kind, typeof prompt === "string" ? prompt : "", json);
    });
}

type Decode = (value: unknown) => unknown;

/** The methods that only ask for a step. The argument named `options` joins the others, so a `label` is where a call has it. */
export function stepMethods(context: Context, dialect: Dialect): Record<string, unknown> {
  const methods: Record<string, unknown> = {};
  for (const [kind, { step: names, claude }] of METHODS) {
    if (!names || (dialect === "claude" && !claude)) continue;
    methods[kind] = (...given: unknown[]) =>
      awaitable(context, (branch, site, resolve, reject) => {
        const { options, ...args } = Object.fromEntries(names.map((name, n) => [name, given[n]]));
        const json = stringify({ ...fieldsOf(options), ...args });
        return ask(branch, onReply(branch.link, site, resolve, reject), kind, undefined, json);
      });
  }
  return methods;
}

/** `sh`: a tag, which options turn into another. The host checks that the template is the script's own. */
export function commandTag(context: Context, options?: object) {
  return (first: unknown, ...values: unknown[]): unknown => {
    if (typeof first !== "object" || first === null || (Array.isArray(first) && !("raw" in first)))
      throw new TypeError("sh is a template tag. Write sh`npm test`, or sh({ check: false })`npm test`.");
    if (!Array.isArray(first)) return commandTag(context, { ...options, ...first });
    return awaitable(context, (branch, site, resolve, reject) => {
      const json = stringify({ ...options, template: fieldsOf(first).raw, values });
      return ask(branch, onReply(branch.link, site, resolve, reject), "sh", undefined, json);
    });
  };
}

/** Its start is a step. Unless the host skips it, it then runs as a group of one branch, whose end is its result. */
export function runSubworkflow(context: Context, args: unknown): Promise<unknown> {
  return awaitable(context, (caller, site, resolve, reject) => {
    const { link, id: branch, phase } = caller;
    const { inputValue } = fieldsOf(args);
    if (inputValue !== undefined) refuseInexact("invokeWorkflow", "inputValue", inputValue);
    const json = stringify(args);
    const id: number = onReply(link, site, resolve, reject, (value) => {
      const { script, name } = value as { script?: number; name: string };
      if (script === undefined) return false;
      link.send({ t: "group", id, branch, phase, kind: "subworkflow", script, keys: [name], ordinal: 0, total: 1 });
      return true;
    });
    return ask(caller, id, "subworkflow", undefined, json);
  });
}
