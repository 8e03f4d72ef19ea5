// The types of a pi-workflow-host script. This file stands alone, so it can be copied beside your scripts.

/** A script's default export. What it returns must fit in JSON. With typed input, write `Workflow<typeof meta>`. */
export type Workflow<M = unknown> = (dsl: Dsl, input: Input<M>, continuation?: Continuation) => unknown;

/** The entry's second argument: what the `inputSchema` of a `meta` that is `as const` allows, or else text. */
export type Input<M> = M extends { inputSchema: infer S } ? FromSchema<S> : string | undefined;

/** The entry's third argument, where a run with typed input goes on after a person's answer. */
export interface Continuation {
  readonly operatorAnswer: string;
}

export interface Meta {
  name?: string;
  description?: string;
  phases?: readonly { title: string; detail?: string }[];
  /** What `info` shows. */
  info?: readonly { title: string; detail: string }[];
  /** The input is then a JSON value that fits. Write it out, here or in a top-level `const`: it is read without a run. */
  inputSchema?: JsonSchema & { readonly [keyword: string]: unknown };
  /** `standard` asks the checker for its strict grammar. */
  profile?: "standard" | "legacy" | "integration" | "dataflow-v1";
  /** `entry-only` allows any import, and needs full access. */
  identityCoverage?: "self-contained-static" | "entry-only";
}

export interface Dsl {
  /** Runs a child agent that must pick one of `choice`. */
  agent<const C extends string>(
    prompt: string,
    options: AgentOptions & { choice: readonly C[]; choiceFallback?: NoInfer<C> },
  ): Promise<C>;
  /** Runs a child agent whose answer must pass a zod schema, and gives what that makes of it. */
  agent<Output>(prompt: string, options: AgentOptions & { schema: { _zod: { output: Output } } }): Promise<Output>;
  /** Runs a child agent whose answer must fit a JSON Schema. */
  agent<const S extends JsonSchema>(prompt: string, options: AgentOptions & { schema: S }): Promise<FromSchema<S>>;
  /** Runs a child agent and gives its last message. `result: "report"` describes a model's failure instead of throwing. */
  agent(prompt: string, options?: AgentOptions & { result?: "report" }): Promise<string>;
  /** Runs the functions at once. If any fails, the rest finish and then it rejects with a `GroupFailure`. */
  parallel<const T extends readonly (() => unknown)[]>(
    branches: T,
    options?: { concurrency?: number; title?: string; keys?: readonly string[] },
  ): Promise<{ -readonly [K in keyof T]: T[K] extends () => infer R ? Awaited<R> : never }>;
  /** Takes each item through the stages on its own, with no barrier between them. */
  pipeline<I, A>(items: readonly I[], a: Stage<I, A>): Promise<A[]>;
  pipeline<I, A, B>(items: readonly I[], a: Stage<I, A>, b: Stage<A, B>): Promise<B[]>;
  pipeline<I, A, B, C>(items: readonly I[], a: Stage<I, A>, b: Stage<A, B>, c: Stage<B, C>): Promise<C[]>;
  pipeline<I, A, B, C, D>(
    items: readonly I[],
    a: Stage<I, A>,
    b: Stage<A, B>,
    c: Stage<B, C>,
    d: Stage<C, D>,
  ): Promise<D[]>;
  /** Any number of stages, where each gives what the first does. */
  pipeline<I, A>(items: readonly I[], a: Stage<I, A>, ...rest: Stage<A, A>[]): Promise<A[]>;
  pipeline(items: readonly unknown[], ...stages: Stage<never, unknown>[]): Promise<unknown[]>;
  /** Puts a question to several models, and gives a judge's answer. */
  fusion(question: string, options: FusionOptions): Promise<string>;
  /** Calls `body` with this same `dsl`. */
  workflow<T>(body: (dsl: Dsl, input: string | undefined) => T, input?: string): Promise<Awaited<T>>;
  /** Calls `body` with a value that is checked against `inputSchema`. */
  workflow<const S extends JsonSchema, T>(
    body: (dsl: Dsl, input: FromSchema<S>) => T,
    typed: { inputSchema: S; inputValue: NoInfer<FromSchema<S>> },
  ): Promise<Awaited<T>>;
  /** Runs another script inside this run. */
  invokeWorkflow(call: ChildCall): Promise<ChildResult>;
  /** Reads a `*.prompt.md` beside the script, and fills in its `{{NAME}}` placeholders. */
  promptFile(path: string, variables?: Record<string, string>): Promise<string>;
  /** Runs a command in bash: sh`npm test -- ${files}`. Each value is one word, and a list several. */
  sh: Sh;
  /** The sorted paths of the files that match, less what git ignores. A pattern that starts with `!` leaves files out. */
  glob(patterns: string | readonly string[], options?: FileOptions): Promise<string[]>;
  /** The text of a file in the project, or in a worktree. */
  readFile(path: string, options?: FileOptions): Promise<string>;
  /** Asks a person, and waits. Other branches go on meanwhile, and a resume does not ask again. */
  ask<const Choice extends string = string>(
    question: string,
    options?: { label?: string; title?: string; choice?: readonly Choice[]; detail?: string },
  ): Promise<Choice>;
  /**
   * Makes a git worktree at `ref`, by default `HEAD`, for steps to share through `workspaceHandle`.
   * With `into`, no step starts there if a merge into that branch would be refused.
   */
  workspace(label: string, ref?: string, options?: { into?: string }): Promise<string>;
  /** The patch of a worktree since its base. Binary files are only named. */
  diff(workspaceHandle: string): Promise<string>;
  /** Commits a worktree's work to a branch that is not checked out. After a conflict the tree holds the half-done merge. */
  merge(
    workspaceHandle: string,
    options: { into: string; message?: string; label?: string; title?: string },
  ): Promise<{ merged: true; commit: string } | { merged: false; conflicts: string[] }>;
  /** Merges nothing, and takes off the branch what this tree's merges put there, if a resume has undone them. */
  merge(
    workspaceHandle: string,
    options: { into: string; withdraw: true; message?: string; label?: string; title?: string },
  ): Promise<{ merged: false; conflicts: string[] }>;
  items(): readonly string[];
  /** Names the stage of this branch. */
  phase(name: string): void;
  log(message: string): void;
  now(): number;
  random(): number;
  projectRoot(): string;
  /** The folder for this run's working files. */
  workspaceDir(): string;
  publishArtifact(name: string, text: string): Ref;
  /** Publishes the run's one main document. */
  publishPrimaryArtifact(name: string, text: string, stage?: string): Ref;
  /** Copies an earlier run's artifact into this one, verified. */
  consumeTextArtifact(ref: Ref): Consumed;
  continuationArtifacts(): readonly { sourceRef: Ref; consumedArtifact: Consumed }[];
  /** Declares that the run, once it returns, waits for a person. */
  awaitOperator(declaration: { reason: string; operatorHandoff?: Handoff }): void;
}

export interface AgentOptions extends Limits {
  /** Names the call in evidence, on a resume and in `--answers`. */
  label?: string;
  /** For display only. */
  title?: string;
  phase?: string;
  artifact?: string;
  /** A persona from `.agents/agents/`. */
  agent?: string;
  /** `provider/id`, with an optional `:thinking` suffix. */
  model?: string;
  modelRole?: string;
  requireModelRole?: boolean;
  thinking?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  maxToolCalls?: number;
  tools?: readonly string[];
  disallowedTools?: readonly string[];
  readOnly?: boolean;
  /** Starts the conversation of this name, or adds a turn to it. */
  session?: string;
  /** Starts from a copy of that session, and leaves it as it was. */
  fork?: string;
  /** Lets the child put questions to the operator. */
  ask?: boolean;
  workspaceMode?: "project" | "worktree" | "temporary-worktree";
  workspaceHandle?: string;
  /** The folder that the child starts in, inside the project or its worktree. */
  cwd?: string;
  /** The same as `readOnly: true`, or as `workspaceMode: "worktree"`. */
  sandbox?: "read-only" | "workspace-write";
  /** The same as `readOnly: true`. */
  permissionMode?: "plan";
  /** The same as `workspaceMode: "temporary-worktree"`. */
  isolation?: "worktree";
}

export interface Limits {
  timeoutMs?: number;
  maxTurns?: number;
  /** How many children may try, where one times out. */
  attempts?: number;
}

export interface Sh {
  (template: TemplateStringsArray, ...values: (Word | readonly Word[])[]): Promise<CommandResult>;
  (options: CommandOptions): Sh;
}

export type Word = string | number;

export type FileOptions = Pick<AgentOptions, "label" | "title" | "phase" | "workspaceHandle">;

export interface CommandOptions extends FileOptions {
  /** A folder inside the project or the worktree. */
  cwd?: string;
  /** Variables to add. Their names must be written out in the script. */
  env?: Record<string, Word | undefined>;
  stdin?: string;
  timeoutMs?: number;
  /** With `false`, a non-zero exit is an answer. By default it throws a `CommandError`. */
  check?: boolean;
  /** A resume may run it again, unasked, if it was cut short. */
  repeatable?: boolean;
}

/** Long output keeps its start and end. */
export interface CommandResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** It has no `exitCode` if the command was blocked or cut short. */
export interface CommandError extends Error, Partial<CommandResult> {
  name: "WorkflowCommandError";
}

/** The second argument is `itemIndex * stages + stageIndex`. */
export type Stage<In, Out> = (value: In, position: number) => Out | PromiseLike<Out>;

type Leg = ({ model: string } | { modelRole: string }) & { agent?: string };

export interface FusionOptions {
  mode: "tool-free" | "agent";
  members: readonly (Leg & { label: string; lens?: string })[];
  judge: Leg & { label?: string };
  strategy?: "replicate" | "roles";
  context?: { mode: "prompt-only" } | { mode: "provided"; text: string };
  output?: string;
  memberLimits?: Limits;
  judgeLimits?: Limits;
}

export type ChildCall = ({ child: string } | { name: string } | { scriptPath: string } | { packageName: string }) & {
  items?: readonly string[];
  key: string;
  /** Every key that this run will use, the same in each call. */
  keys: readonly string[];
} & ({ input?: string; inputValue?: never } | { inputValue: unknown; input?: never });

export interface ChildResult {
  status: "completed" | "skipped";
  key: string;
  workspaceDir: string;
  result: unknown;
  runId?: string;
  sourceRunId?: string;
}

export interface Ref {
  runId: string;
  artifactId: string;
  name: string;
  sha256: string;
}

export interface Consumed {
  ref: Ref;
  text: string;
  source: {
    runId: string;
    target: { kind: "name" | "scriptPath"; ref: string; source: "project" | "personal" | "package" };
    artifact: { kind: string; stage?: string };
    terminal: { result?: unknown; artifactRefs: Ref[] };
  };
}

export interface Handoff {
  title: string;
  questions: readonly ({ id: string; prompt: string; detailArtifactRef?: Ref } & (
    | { kind: "text" }
    | { kind: "select"; options: readonly { label: string }[]; recommended?: string; allowCustom?: boolean }
  ))[];
  continuationArtifactRefs: readonly Ref[];
}

export interface GroupFailure extends Error {
  code: "WORKFLOW_GROUP_FAILURE";
  groupKind: "parallel" | "pipeline";
  groupId: string;
  total: number;
  completed: number;
  failed: number;
  failures: Failure[];
  slots: { index: number; status: "completed" | "failed"; value?: unknown; failure?: Failure }[];
  /** `null` where a branch threw. */
  partialResults: unknown[];
  /** The same facts without the values, as a result that fails the run. */
  toEnvelope(): { ok: false; kind: "workflow_group_failure"; failures: Failure[] };
}

export interface Failure {
  index: number;
  kind: "thrown" | "returned-failure";
  message: string;
  stageIndex?: number;
  status?: string;
}

type Scalars = { string: string; number: number; integer: number; boolean: boolean; null: null };
type Fields<P, Needed> = { readonly [K in keyof P & Needed]: FromSchema<P[K]> } & {
  readonly [K in Exclude<keyof P, Needed>]?: FromSchema<P[K]>;
};

type OfType<S, Name> = Name extends keyof Scalars
  ? Scalars[Name]
  : Name extends "array"
    ? readonly (S extends { prefixItems: unknown }
        ? unknown
        : S extends { items: infer Item }
          ? FromSchema<Item>
          : unknown)[]
    : Name extends "object"
      ? S extends { properties: infer P }
        ? Fields<P, S extends { required: readonly (infer Needed)[] } ? NamedOnly<Needed> : never>
        : { readonly [key: string]: S extends { additionalProperties: infer Rest } ? FromSchema<Rest> : unknown }
      : unknown;
/** Without `as const`, `required` is any strings, which promises no field. */
type NamedOnly<Name> = string extends Name ? never : Name;

/** An object that has none of these keywords is taken for a mistake. */
export type JsonSchema = { readonly _zod?: never } & {
  readonly [K in "type" | "properties" | "items" | "enum" | "const" | `${"any" | "one" | "all"}Of` | "$ref"]?: unknown;
};

/** The common keywords of a schema that is written in place, or marked `as const`. Others read as `unknown`. */
export type FromSchema<S> = S extends { enum: readonly (infer Member)[] } | { const: infer Member }
  ? Member
  : S extends { type: infer Type }
    ? OfType<S, Type extends readonly (infer Name)[] ? Name : string extends Type ? Guess<S> : Type>
    : S extends { anyOf: readonly (infer Option)[] } | { oneOf: readonly (infer Option)[] }
      ? FromSchema<Option>
      : OfType<S, Guess<S>>;
type Guess<S> = S extends { properties: unknown } ? "object" : unknown;
