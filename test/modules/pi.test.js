// A TypeScript workflow with imports, through each front end.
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
