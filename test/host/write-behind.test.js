// In all but a small run, a thread writes calls' files behind their replies. The logs hold all that is in them.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { runStatus } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { pathIn } from "../support/layout.js";
import { journalOf, runBody, verifiedArtifacts } from "../support/library.js";
import { crashedBeforeItsFiles } from "../support/lost-files.js";
import { resume } from "../support/resume.js";

describe("a long chain", () => {
  shared(async () => {
    const seen = { ended: 0, ahead: 0, furthest: 0, missing: [], unwrittenInErrors: [] };
    const onLine = (line) => {
      if (line.kind === "agent_end") seen.ended++;
      if (line.kind === "agent_end")
        seen.missing.push(...[line.resultArtifact, line.childTrace.path].filter((path) => !existsSync(path)));
    };
    // It goes on until the thread has started, and has had some of its files.
    const answer = ({ prompt, callId }) => {
      const behind = Number(callId.slice(5)) - 1 - seen.ended;
      if (behind > 0) seen.ahead++;
      seen.furthest = Math.max(seen.furthest, behind);
      if (prompt.startsWith("/") && !existsSync(prompt)) seen.unwrittenInErrors.push(prompt);
      return prompt === "fail" ? { error: "broken" } : seen.ahead >= 100 ? "enough" : "more";
    };
    const body = `do log("next"); while (await agent("a") !== "enough");
      return agent(await agent("fail").catch((error) => error.result.resultArtifact));`;
    return { seen, run: await runBody(body, { onLine, answer, budget: { totalAgents: 50_000 } }) };
  });

  test("gets answers before their files are written", ({ seen, run }) => {
    expect([run.result, seen.ahead >= 100]).toEqual(["enough", true]);
  });

  test("has each file on disk before its agent_end, and before an error that names it", ({ seen }) => {
    expect([seen.missing, seen.unwrittenInErrors]).toEqual([[], []]);
  });

  test("keeps its journal in the order in which things happened", ({ run }) => {
    const kinds = journalOf(run).flatMap(({ kind, source }) => (source === "runtime" ? [] : kind));
    expect(kinds.join(" ")).toMatch(
      /^(?:log agent_queued agent_start agent_end )+(?:agent_queued agent_start agent_end ){2}run_end$/,
    );
  });

  test("has every file by its end", ({ run }) => {
    expect(verifiedArtifacts(run)).toHaveLength(3 * run.totals.completed + 2);
  });
});

describe("a run that crashed before it had written some files", () => {
  test("gets the very same files from its resume, in a saved child too", async () => {
    const { run, before, filesNow } = await crashedBeforeItsFiles();
    expect([runStatus(run.runId, run.cwd), filesNow().length < before.length]).toEqual(["interrupted", true]);
    expect((await resume(run)).totals).toMatchObject({ replayed: 4, fresh: 0 });
    expect(filesNow()).toEqual(before);
  });

  test("still resumes if its log of sessions is damaged or gone", async () => {
    for (const damage of [
      (path) => writeFileSync(path, readFileSync(path, "utf8").replaceAll('"name"', "name")),
      rmSync,
    ]) {
      const { run } = await crashedBeforeItsFiles();
      damage(pathIn(run, "sessions"));
      expect((await resume(run)).totals).toMatchObject({ replayed: 4, fresh: 0 });
    }
  });
});
