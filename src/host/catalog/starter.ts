import {
  constants,
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { invalidRequest } from "../../common/errors.js";
import { ancestors, STATE_DIR } from "../../common/files.js";

const TYPES = new URL("../types/dsl.d.ts", import.meta.url);

const starter = (name: string) => `// @ts-check

/** @type {import("../dsl.js").Meta} */
export const meta = {
  description: "Say in one line what ${name} does.",
  phases: [{ title: "look" }, { title: "decide" }],
};

/** @type {import("../dsl.js").Workflow} */
export default async function run({ agent, parallel, phase }, input = "this project") {
  phase("look");
  const notes = await parallel([
    () => agent(\`List what works well in \${input}.\`, { label: "strengths", readOnly: true }),
    () => agent(\`List the biggest risks in \${input}.\`, { label: "risks", readOnly: true }),
  ]);

  phase("decide");
  const verdict = await agent(\`Is it ready to ship?\\n\\n\${notes.join("\\n\\n")}\`, {
    label: "verdict",
    choice: ["ready", "not ready"],
    readOnly: true,
  });
  return { verdict, notes };
}
`;

const typedStarter = (name: string) => `import type { Dsl, Input, Meta } from "pi-workflow-host/dsl";
import { z } from "zod";

export const meta = {
  description: "Say in one line what ${name} does.",
  phases: [{ title: "look" }, { title: "decide" }],
  inputSchema: {
    type: "object",
    required: ["topic"],
    properties: { topic: { type: "string", description: "What to look at" } },
    additionalProperties: false,
  },
} as const satisfies Meta;

const Risks = z.array(z.object({ risk: z.string(), severity: z.enum(["low", "high"]) }));

export default async function run({ agent, phase }: Dsl, { topic }: Input<typeof meta>) {
  phase("look");
  const risks = await agent(\`List the biggest risks in \${topic}.\`, { label: "risks", schema: Risks, readOnly: true });

  phase("decide");
  const list = risks.map(({ risk, severity }) => \`- \${severity}: \${risk}\`).join("\\n");
  const verdict = await agent(\`Is \${topic} ready to ship?\\n\\n\${list}\`, {
    label: "verdict",
    choice: ["ready", "not ready"],
    readOnly: true,
  });
  return { verdict, risks };
}
`;

const TSCONFIG = `{
  "compilerOptions": {
    "strict": true,
    "noEmit": true,
    "target": "esnext",
    "module": "preserve",
    "lib": ["esnext", "webworker"],
    "types": [],
    "allowImportingTsExtensions": true,
    "verbatimModuleSyntax": true,
    "skipLibCheck": true
  }
}
`;

const homeOf = (projectRoot: string) => join(projectRoot, STATE_DIR, "workflows");

/**
 * Lets an editor resolve this package's types and zod's in a project that has installed neither. They go in `@types`, where
 * Node does not look: a script with full access still imports the project's own zod. Returns the folder of the workflows.
 */
export function writeTypes(projectRoot: string): string {
  const home = homeOf(projectRoot);
  const write = (path: string, content: string | Buffer) => {
    const file = join(home, "node_modules/@types", path);
    // These files are replaced, and a link that came with a clone could lead to any other.
    const link = ancestors(file).find(
      (each) => each.length > home.length && lstatSync(each, { throwIfNoEntry: false })?.isSymbolicLink(),
    );
    if (link)
      throw invalidRequest(`${link} is a link, so no types are written there. Remove it, and run pi-workflows types.`);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
  };
  const zod = dirname(createRequire(import.meta.url).resolve("zod/package.json"));
  const inner = readdirSync(join(zod, "v4"), { recursive: true }).map((path) => `v4/${path}`);
  for (const path of ["index.d.cts", ...inner])
    if (path.endsWith(".d.cts")) write(`zod/${path}`, readFileSync(join(zod, path)));
  write("zod/package.json", '{ "types": "index.d.cts" }\n');
  write("pi-workflow-host/dsl.d.ts", readFileSync(TYPES));
  for (const name of ["zod", "pi-workflow-host"]) write(`${name}/.gitignore`, "*\n");
  if (!existsSync(join(home, "tsconfig.json"))) writeFileSync(join(home, "tsconfig.json"), TSCONFIG, { flag: "wx" });
  return home;
}

/** Returns the new script's path. The types go beside it, because a project need not have this package installed. */
export function writeStarter(projectRoot: string, name: string, typed = false): string {
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_-]{0,99}$/u.test(name)) {
    throw invalidRequest(`"${name}" cannot name a workflow. Use letters, digits, dashes and underscores.`);
  }
  const home = homeOf(projectRoot);
  const [plainFile, typedFile] = [`${name}.workflow.mjs`, `${name}.workflow.ts`];
  const path = join(home, name, typed ? typedFile : plainFile);
  const taken = [plainFile, typedFile].flatMap((file) => [join(home, name, file), join(home, file)]).find(existsSync);
  if (taken) throw invalidRequest(`${taken} already exists. Choose another name.`);
  mkdirSync(join(home, name), { recursive: true });
  writeFileSync(path, (typed ? typedStarter : starter)(name), { flag: "wx" });
  if (typed) writeTypes(projectRoot);
  else if (!existsSync(join(home, "dsl.d.ts"))) copyFileSync(TYPES, join(home, "dsl.d.ts"), constants.COPYFILE_EXCL);
  return path;
}
