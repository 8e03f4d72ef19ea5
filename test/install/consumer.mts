// What a TypeScript user writes. Each expected error shows that a type has not decayed to `any`.
import { type ChildRunner, checkSource, Refusal, runWorkflow } from "pi-workflow-host";
import type { Workflow } from "pi-workflow-host/dsl";

export const workflow: Workflow = async ({ agent }) => {
  // @ts-expect-error A prompt is text.
  await agent(1);
  return (await agent("Hello")).trim();
};

export async function mistakes(): Promise<void> {
  // @ts-expect-error Concurrency is a number.
  await runWorkflow({ target: "fan-out", budget: { concurrency: "8" } });
}

const runner: ChildRunner = { run: async ({ prompt }) => ({ text: prompt }) };
const { diagnostics } = await checkSource("export default () => 1;", "one.workflow.mjs");
const run = await runWorkflow({ target: "fan-out", runner });
const refused = await runWorkflow({ target: "absent", runner }).catch((error) => error instanceof Refusal);
console.log(JSON.stringify([diagnostics.length, run.disposition.status, refused]));
