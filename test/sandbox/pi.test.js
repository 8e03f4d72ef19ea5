import { expect, test } from "vitest";
import { storedResult, workflow } from "../support/library.js";
import { PI, piProject, until } from "../support/pi.js";
import { LIMITS, RUNAWAYS } from "./runaways.js";

const CHOSEN = [
  "a loop over a slow built-in",
  "a growing array",
  "recursion through built-ins",
  "a log flood",
  "a detached rejection",
];

test(`in ${PI.name}, runaways fail alone while other runs finish and Pi answers`, async () => {
  const runaways = RUNAWAYS.filter(([name]) => CHOSEN.includes(name));
  const bodies = [...runaways.map(([, body]) => body), "return agent('a');", "return agent('b');"];
  const files = Object.fromEntries(bodies.map((body, n) => [`s${n}.workflow.mjs`, workflow(body)]));
  const project = await piProject({
    files,
    home: { ".locus-pi/settings.json": { limits: { ...LIMITS, computeMs: 2000 } } },
    script: () => ({ text: "fine" }),
  });
  const session = project.rpc();
  const answered = async (id, command) => {
    session.send({ id, ...command });
    return (await until(() => session.events.find((event) => event.id === id))).success;
  };
  const ends = () => session.receipts.filter(({ eventKind }) => eventKind === "workflow_end");

  for (const file of Object.keys(files)) {
    expect(await answered(file, { type: "prompt", message: `/workflows run ${file}` })).toBe(true);
  }
  await until(() => ends().length === bodies.length);
  expect(await answered("after", { type: "get_state" })).toBe(true);
  session.child.stdin.end();
  await session;

  const results = ends()
    .map(storedResult)
    .sort((a, b) => a.target.ref.localeCompare(b.target.ref));
  expect(results).toMatchObject([
    ...runaways.map(([, , reason]) => ({ ok: false, error: expect.stringMatching(reason) })),
    { ok: true, result: "fine" },
    { ok: true, result: "fine" },
  ]);
});
