import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { git } from "../support/git.js";
import { journalOf, storedResult } from "../support/library.js";
import { BRANCH, INPUT, landedOn, migrate, migrating, monorepo } from "../support/migration.js";
import { PI } from "../support/pi.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";

const TIME_MS = 480_000;
const NAMES = ["one", "two", "three"];
const ARGS = ["--slots", "2", "--setup", "npm ci --offline --no-audit --no-fund --ignore-scripts"];
/** About 120 requests make the whole run. */
const HALFWAY = 60;

/** `onRequest` is given the workers before each reply of the model. */
async function migrateAway(onRequest = () => {}) {
  const cwd = monorepo();
  const script = (request) => {
    onRequest(project.workers, request);
    return migrating(request);
  };
  const project = await remoteProject({ script });
  try {
    await Promise.all(NAMES.map((name) => project.worker(name, { args: ARGS })));
    const rpc = project.rpc([], { cwd });
    rpc.prompt(`/workflows run migrate --remote ${QUEUE} --send-ignored ${INPUT}`);
    const end = await new Promise((resolve) => {
      const look = () => rpc.receipts.find(({ eventKind }) => eventKind === "workflow_end");
      rpc.child.stdout.on("data", () => look() && resolve(look()));
      rpc.then(resolve);
    });
    rpc.child.stdin.end();
    await rpc;
    const { result, error } = storedResult(end);
    expect([error, result.summary]).toEqual([undefined, `33 of 36 files landed on ${BRANCH}, where the tests pass`]);
    expect(git(cwd, "worktree", "list").split("\n")).toHaveLength(4);
    return { cwd, end };
  } finally {
    await project.close();
  }
}

describe.skipIf(NO_VALKEY)(`migrate on three workers, in ${PI.name}`, () => {
  shared(async () => {
    const cwd = monorepo();
    await migrate(PI, cwd);
    return { local: landedOn(cwd) };
  });

  test("gives the same branch as on one machine", { timeout: TIME_MS }, async ({ local }) => {
    const { cwd, end } = await migrateAway();
    expect(landedOn(cwd)).toEqual(local);
    expect(new Set(journalOf(end).flatMap(({ worker }) => worker ?? []))).toEqual(new Set(NAMES));
  });

  test("gives it too when one is killed halfway, which is noticed within 20 s", { timeout: TIME_MS }, async ({
    local,
  }) => {
    let [requests, killedAt] = [0, undefined];
    const { cwd, end } = await migrateAway((workers) => {
      const countOf = ({ live }, words) => live.stderr.split(words).length;
      const busy = workers.find((each) => countOf(each, " is here.") - countOf(each, " has left") === 2);
      if (++requests < HALFWAY || killedAt || !busy) return;
      busy.signal("SIGKILL");
      killedAt = Date.now();
    });
    expect(landedOn(cwd)).toEqual(local);
    const noticed = journalOf(end, "log").find(({ message }) => message.includes("was lost"));
    expect(Date.parse(noticed.ts) - killedAt).toBeLessThan(20_000);
  });
});
