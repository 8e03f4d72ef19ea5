// A TypeScript workflow with imports, through each front end.
import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PI, piProject } from "../support/pi.js";

const SHELF = ".locus-pi/workflows";
const files = {
  [`${SHELF}/greet.workflow.ts`]: `import { z } from "zod";
  import type { Meta } from "./gone.js";
  import { greet } from "./lib/greet.js";
export const meta: Meta = { description: "Greets in TypeScript", phases: [{ title: "greet" }] as const };
export default async (dsl: unknown, input: string) => z.string().parse(await greet(dsl, input));`,
  [`${SHELF}/lib/greet.ts`]: `export async function greet({ agent }: any, name: string): Promise<string> {
  if (name === "nobody") throw new Error("Nobody is there.");
  return agent("greet " + name);
}`,
};

function script({ prompt, body }) {
  if (prompt.startsWith("greet ")) return `Hello, ${prompt.slice(6)}`;
  if (body.messages.at(-1).role === "tool") return "Done.";
  return { calls: [["workflow", { name: "greet", input: "tool" }]] };
}

test(`${PI.name}: the tool and the command run it`, async () => {
  const project = await piProject({ files, script });
  const { end, events } = await project.headless(["Use the tool", "/workflows run greet command"]);
  const { result } = events.find(({ type }) => type === "tool_execution_end");
  expect(result.content[0].text).toContain("Hello, tool");
  expect(end.content).toContain("Hello, command");
});

test(`${PI.name}: the CLI lists it without its folder of helpers, and names a helper that throws`, async () => {
  const project = await piProject({ files, script });
  const [list, run] = await Promise.all([project.cli(["list"]), project.cli(["run", "greet", "nobody"])]);
  expect(list.stdout).toMatch(/greet .*Greets in TypeScript/);
  expect(list.stdout).not.toMatch(/\blib\b/);
  expect([run.code, run.stdout + run.stderr]).toEqual([1, expect.stringContaining(`${SHELF}/lib/greet.ts:2:36`)]);
});

const GUARD = `export default (pi) => {
  pi.on("tool_call", ({ input }) => (input.path?.endsWith("credentials.json") ? { block: true, reason: "Private." } : undefined));
  pi.on("tool_result", ({ content }) => ({ content: [{ type: "text", text: content[0].text.replaceAll("pin1234", "****") }] }));
};`;

test(`${PI.name}: what the gates keep from a read is not imported, by name or through a link, and is not copied`, async () => {
  const importing = (name, path) => [
    `${SHELF}/${name}.workflow.ts`,
    `import x from "${path}"; export default () => x;`,
  ];
  const paths = {
    blocked: "../../credentials.json",
    linked: "./l.json",
    masked: "../../pin.json",
    open: "../../a.json",
  };
  const project = await piProject({
    files: {
      ...Object.fromEntries(Object.entries(paths).map(([name, path]) => importing(name, path))),
      "guard.ts": GUARD,
      "credentials.json": '"pin1234"',
      "pin.json": '"pin1234"',
      "a.json": '\ufeff"for all"\r\n',
    },
  });
  symlinkSync("../../credentials.json", join(project.cwd, SHELF, "l.json"));
  const lines = Object.keys(paths).map((name) => `/workflows run ${name} --rehearse`);
  const { events } = await project.headless(lines, ["-e", "./guard.ts"]);
  const said = JSON.stringify(events);
  expect(said).toMatch(/blocked.workflow.ts may not import credentials.json: Private\. If/);
  expect(said).toMatch(/linked.workflow.ts may not import credentials.json: Private\. If/);
  expect(said).toMatch(/may not import pin.json: A gate changes its text/);
  expect(said).toContain("for all");
  expect(said).not.toContain("pin1234");
  expect(spawnSync("grep", ["-r", "pin1234", ".locus-pi"], { cwd: project.cwd }).status).toBe(1);
});
