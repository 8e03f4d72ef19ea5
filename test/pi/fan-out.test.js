import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { SCRIPT, storedResult, verifiedArtifacts, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

const NESTED = workflow(`
  const rows = await parallel([0, 1, 2].map((row) => () =>
    pipeline([0, 1, 2], (column) => agent("cell-" + row + column), (made) => agent("check " + made))));
  return rows.flat().join("\\n");`);

/** A `cell` child writes a file with bash; a `check` child reads it back. */
const childrenWithTools =
  (delayOf) =>
  ({ prompt, toolResults: [output] }) => {
    const name = prompt.match(/cell-\d\d/)[0];
    const delayMs = delayOf(Number(name.slice(-2)));
    if (prompt.startsWith("check"))
      return output ? { text: output.trim(), delayMs } : { calls: [["read", { path: name }]] };
    return output ? { text: name, delayMs } : { calls: [["bash", { command: `echo made ${name} | tee ${name}` }]] };
  };

describe(PI.name, () => {
  test("a nested fan-out uses real tools within the gate, and its resume starts no child", async () => {
    const project = await piProject({ files: { [SCRIPT]: NESTED }, script: childrenWithTools((n) => 60 - 2 * n) });
    const expected = ["00", "01", "02", "10", "11", "12", "20", "21", "22"]
      .map((cell) => `made cell-${cell}`)
      .join("\n");

    const first = await project.headless(`/workflows run ${SCRIPT} --concurrency 3`);
    expect(first.receipts.map(({ eventKind }) => eventKind)).toEqual([
      "workflow_start",
      "workflow_result",
      "workflow_end",
    ]);
    expect(first).toMatchObject({ code: 0, end: { workflowStatus: "completed", resultPersisted: true } });
    expect(storedResult(first.end).result).toBe(expected);
    expect(readFileSync(join(project.cwd, "cell-12"), "utf8")).toBe("made cell-12\n");
    expect(project.model.requests).toHaveLength(36);
    expect(project.model.peak).toBeGreaterThan(1);
    expect(project.model.peak).toBeLessThanOrEqual(3);
    expect(verifiedArtifacts(first.end)).toHaveLength(18 * 3);

    project.model.script = childrenWithTools((n) => n);
    const second = await project.headless(`/workflows run --resume ${first.end.runId}`);
    expect(storedResult(second.end)).toMatchObject({ result: expected, replay: { replayedCalls: 18, freshCalls: 0 } });
    expect(project.model.requests).toHaveLength(36);
    expect(verifiedArtifacts(second.end).map(({ provenance }) => provenance)).toEqual(Array(18).fill("replay"));
  });
});
