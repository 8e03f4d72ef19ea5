import { describe, expect, test } from "vitest";
import { playChildren } from "../support/children.js";
import { SCRIPT, workflow } from "../support/library.js";
import { hangUp, PI, piProject } from "../support/pi.js";
import { until } from "../support/until.js";

const files = { ".pi/settings.json": { defaultTools: ["+codemode"], codemode: { mode: "only" } } };
const args = ["--approve"];

describe.runIf(PI.current)("where codemode is the only tool", () => {
  test("a child can still hand in a shaped answer", async () => {
    const turns = [{ calls: [["workflow_return", { value: "yes" }]] }];
    const pick = { turns, options: { choice: ["yes", "no"] } };
    const { answers, requests } = await playChildren({ pick }, { files, args });
    expect([answers.pick, requests.pick[0].tools]).toEqual(["yes", ["codemode", "workflow_return"]]);
  });

  test("a child can still ask", async () => {
    const project = await piProject({ files: { ...files, [SCRIPT]: workflow(`return agent("a", { ask: true });`) } });
    const pi = project.rpc(args);
    pi.prompt(`/workflows run ${SCRIPT}`);
    const { tools } = await until(() => project.model.requests[0]);
    await hangUp(pi);
    expect(tools).toEqual(["codemode", "workflow_ask"]);
  });

  test("every running child has a script at work, though Pi allows two", async () => {
    const meets = (name) => {
      const command = `mkdir -p met; touch met/${name}; until [ $(ls met | wc -l) = 4 ]; do sleep 0.05; done`;
      const code = `await tools.bash({ command: ${JSON.stringify(command)} }); return "all met";`;
      return [name, { turns: ({ toolResults }) => toolResults[0] ?? { calls: [["codemode", { code }]] } }];
    };
    const { answers } = await playChildren(Object.fromEntries([..."abcd"].map(meets)), { files, args });
    expect(Object.values(answers)).toEqual(Array(4).fill(expect.stringContaining("all met")));
  });
});
