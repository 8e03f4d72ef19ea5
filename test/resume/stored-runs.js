// What each run in test/fixtures/runs holds, and what going on with it does. The build that stored a run did just this.
import { answerRun, runWorkflow } from "pi-workflow-host";
import { fakeRunner, untilAborted } from "../support/library.js";
import { takingTurns } from "../support/taking-turns.js";

const list = (text = "") => text.split(", ").filter(Boolean);

/**
 * `calls` are the newest run's, as `status` shows them; a call without a label is known by its number. `steps` are its
 * other rows there. `reused` are the stored answers that going on gives the script, and `fresh` the labels or prompts of the
 * children that it starts.
 */
const ROWS = {
  failed: {
    status: "failed",
    calls: "✓ list, ✓ call-0002, ✓ call-0003, ✓ call-0004, ✓ call-0005, ✓ call-0006, ✗ call-0007",
    reused:
      '{"files":["a","b"]}, re: draw 0.04714870539998406, re: time 1798786606843, re: fix a, re: fix b, re: test a',
    fresh: "test b, summary",
    result: [["a", "b"], ["re: test a", "new: test b"], "new: summary"],
  },
  interrupted: {
    status: "interrupted",
    calls: "✓ call-0001, ✓ call-0002, ■ call-0003",
    reused: "a=bde0df3a-5550-4012-bf2d-5dae6d80c867, b=64e960c2-bd8a-4f5f-8852-07170e915175",
    fresh: "hold",
    result: "new: hold",
  },
  "saved-child": {
    status: "failed",
    calls: "✓ call-0001, ✗ call-0002",
    reused: "re: fix a",
    fresh: "test b",
    result: ["re: fix a", "new: test b"],
  },
  awaiting: { status: "awaiting_operator", calls: "✓ call-0001", answers: ["yes"], result: ["yes", "re: plan"] },
  branches: {
    status: "failed",
    calls:
      "✓ slow, ✓ quick, ✓ after slow, ✓ call-0004, ✓ call-0005, ✓ x, ✓ y, ✓ nested, ✓ keyed, ✓ stage 1, ✓ stage 2, " +
      "✓ call-0012, ✓ call-0013, ✗ fail caught, ✓ after caught, ✗ fail",
    reused: "quick, slow, after slow, alike, alike 2, x, y, nested, keyed, stage 1, stage 2, twin, twin 2",
    fresh: "fail caught, after caught, fail",
    result: [
      ["old: quick", "old: slow", "old: after slow"],
      [
        ["old: alike", "old: x"],
        ["old: alike 2", "old: y"],
      ],
      [["old: nested"], "old: keyed"],
      ["old: stage 2"],
      ["old: twin", "old: twin 2"],
      [["new: fail caught", "new: after caught"]],
      "new: fail",
    ],
  },
  races: {
    status: "failed",
    calls: "✓ in time, ✓ slow rival, ✓ quick rival, ✓ after timer, ✓ drawn, ⊘ hang, ✓ after timeout, ✗ fail",
    reused: "in time, quick rival, slow rival, after timer, drawn, after timeout",
    fresh: "hang, fail",
    result: ["old: in time", "old: quick rival", 2, "timed out", "old: after timeout", "new: fail"],
  },
  options: {
    status: "failed",
    calls: "✓ plain, ✓ critic, ✓ schema, ✓ choice, ✓ report, ✓ limits, ✓ named by title, ✓ template, ✓ paths, ✗ fail",
    reused: 'plain, critic, {"n":7}, "yes", report, limits, named, template, paths',
    fresh: "fail",
    result: [
      ...["old: plain", "old: critic", { n: 7 }, "yes", true],
      ...["old: limits", "old: named", "old: template", "old: paths", "new: fail"],
    ],
  },
  worktrees: {
    status: "failed",
    calls:
      "✓ write kept, ✓ write temporary, ✓ removed, ✓ slow, ✓ write b, ✓ write c, ✓ after b, ✓ after c, ✓ write a, " +
      "✓ after a, ✗ fail",
    reused: "write kept, write temporary, removed, slow, write a, after a, write b, after b, write c, after c",
    fresh: "fail",
    result: [
      ["old: write kept", "old: write temporary", "old: removed"],
      [
        ["workflow-workspace:3", "old: write a", "old: after a"],
        ["workflow-workspace:1", "old: write b", "old: after b"],
        ["workflow-workspace:2", "old: write c", "old: after c"],
      ],
      "new: fail",
    ],
  },
  unawaited: {
    status: "failed",
    calls:
      "✓ call-0001, ✓ beside trees, ✓ call-0003, ✓ chained, ✓ after no tree, ✓ beside children, ✓ slow child, " +
      "✓ quick child, ✓ after quick, ✓ after no child, ✗ fail",
    reused:
      "twin, twin 2, beside trees, chained, after no tree, beside children, quick child, slow child, after quick, " +
      "after no child",
    fresh: "fail",
    result: [
      ["tree 1", "tree 2", "has trees", "beside trees", "quick child", "slow child"],
      ["workflow-workspace:1", "workflow-workspace:2", "workflow-workspace:3"],
      ["old: twin", "old: twin 2", "old: beside trees"],
      ...["old: chained", "old: after no tree", "old: after quick", "old: after no child", "new: fail"],
    ],
  },
  children: {
    status: "cancelled",
    calls: "✓ write a, ✓ write b, ✓ check a, ⊘ stop, ✓ after a",
    reused: "write a, check a, after a, write b",
    fresh: "stop, after b",
    result: [
      [["old: write a", "old: check a"], "old: after a"],
      [["old: write b", "new: stop"], "new: after b"],
    ],
  },
  fusion: {
    status: "failed",
    calls:
      "✓ fusion-0001 member 1: cost, ✓ fusion-0001 member 2: risk, ✓ fusion-0001 judge, " +
      "✓ fusion-0002 member 1: done, ✗ fusion-0002 member 2: fail",
    reused: "cost, risk, fusion-0001 judge, done",
    fresh: "fusion-0002 member 2: fail, fusion-0002 judge",
    result: ["old: fusion-0001 judge", "new: fusion-0002 judge"],
  },
  claude: {
    status: "completed",
    calls: "✓ critic, ✓ schema, ✓ same, ✓ same, ✓ spent, ✓ part a, ✓ part b, ✓ end a, ✗ fail",
    reused: '{"n":7}, critic, same, same 2, spent, part a, end a, part b',
    fresh: "fail",
    result: [
      [{ n: 7 }, "old: critic"],
      ["old: same", "old: same 2"],
      [
        ["old: part a", "old: end a"],
        ["old: part b", "new: fail"],
      ],
    ],
  },
  "full-access": {
    status: "failed",
    options: { trust: true },
    calls: "✓ a, ✓ b, ✓ after file, ✗ fail",
    reused: "a, b, after file",
    fresh: "fail",
    result: [["old: a", "old: b"], "old: after file", "new: fail"],
  },
  "resumed-twice": {
    status: "failed",
    calls: "↻ first, ↻ flaky root, ↻ child, ✓ flaky child, ✗ fail",
    reused: "first, flaky root, child, flaky child",
    fresh: "fail",
    result: [["old: first", "old: flaky root"], ["old: child", "old: flaky child"], "new: fail"],
  },
  crashed: {
    status: "interrupted",
    calls: "✓ write a, ✓ child, ■ hang, ■ crash",
    reused: "write a, child",
    fresh: "hang, crash",
    result: [
      ["old: write a", "new: hang"],
      ["old: child", "new: crash"],
    ],
  },
  handoff: {
    status: "awaiting_operator",
    calls: "✓ survey, ✓ plan",
    answers: ["go=yes", "note=soon"],
    fresh: "apply, fail",
    result: [["answer: yes", "answer: soon"], "old: survey", "new: apply", "new: fail"],
  },
  continued: {
    status: "failed",
    calls: "✓ apply, ✗ fail",
    reused: "apply",
    fresh: "fail",
    result: [["answer: yes", "answer: soon"], "old: survey", "old: apply", "new: fail"],
  },
  excused: {
    status: "failed",
    options: { keepFailures: true },
    calls: "✗ fail caught, ✓ good, ⊘ quota",
    reused: "good",
    keptFailures: 1,
    fresh: "quota",
    result: ["caught", "old: good", "new: quota"],
  },
};

// In format 2 other branches go on during a checkout, so some things happened in another order.
Object.assign(ROWS, {
  "unfinished-child": {
    status: "failed",
    calls: "↻ study, ⊘ port",
    reused: "study",
    fresh: "port, fix",
    result: ["study, port", "study, fix"],
    options: { budget: { totalTokens: 1000 } },
  },
  merges: {
    status: "failed",
    calls: "✓ write own, ✓ write a, ✓ write b, ✓ build, ✗ fail",
    steps: "✓ diff a, ✓ merge work, ! merge work",
    reused: "write own, write a, write b, build",
    fresh: "fail, resolve",
    result: [true, [true, ["work.txt"]], ["new: fail", true, "new: resolve"]],
  },
  commands: {
    status: "failed",
    options: { trust: true },
    calls: "✓ judge, ✗ fail",
    steps: "✓ count, ! refuse, ✓ list, ✓ read, ✓ in tree",
    reused: "judge",
    fresh: "fail",
    result: [["two words\n", 3, "no"], [["a.txt"], "one\n"], "old: judge", "new: fail"],
  },
  questions: {
    status: "awaiting_operator",
    calls: "↻ plan, ↻ draft y",
    steps: "↻ which, ↻ ship a, ⊘ ship b",
    answers: ["later"],
    reused: "plan, draft y",
    fresh: "finish",
    result: ["y", "old: draft y", ["now", "later"], "new: finish"],
  },
  steered: {
    status: "cancelled",
    calls: "✓ slow, ⊘ stop",
    reused: "slow",
    fresh: "stop",
    result: ["old: slow", "new: stop, mind stop"],
  },
  modules: {
    status: "failed",
    calls: "✓ review a, ✓ review b, ✗ fail",
    reused: '{"n":7}, {"n":7}',
    fresh: "fail",
    result: [{ files: ["a", "b"] }, [{ n: 7 }, { n: 7 }], "new: fail"],
  },
  "worktrees-2": ROWS.worktrees,
  "claude-2": ROWS.claude,
  "children-2": { ...ROWS.children, calls: "✓ write a, ✓ check a, ✓ write b, ⊘ stop, ✓ after a" },
  "crashed-2": { ...ROWS.crashed, calls: "✓ write a, ✓ child, ■ crash, ■ hang" },
  "unawaited-2": {
    ...ROWS.unawaited,
    result: ROWS.unawaited.result.with(0, [
      "beside trees",
      "tree 2",
      "tree 1",
      "has trees",
      "quick child",
      "slow child",
    ]),
  },
});

export const STORED_RUNS = Object.entries(ROWS).map(([name, { calls, steps, reused, fresh, ...rest }]) => ({
  name,
  keptFailures: 0,
  calls: list(calls),
  steps: list(steps),
  reused: list(reused).sort(),
  fresh: list(fresh).sort(),
  ...rest,
}));

/** Answers the newest run of `cwd` if there are `answers`, and else resumes it. A child answers "new: <label>". */
export async function goOn(cwd, { name, answers, options }) {
  const started = [];
  const noteStart = (request, turn) => {
    if (started.at(-1)?.callId !== request.callId) started.push({ ...request, turn });
  };
  const answering = fakeRunner(async (request, signal, host) => {
    const { label = request.prompt } = request;
    started.push({ ...request, label });
    // It lost its race to a timer, and never ends.
    if (name === "races" && label === "hang") return untilAborted(request, signal);
    return [`new: ${label}`, ...(await host.steering(0, true))].join(", ");
  });
  const runner = name === "unfinished-child" ? takingTurns(3, noteStart) : { ...answering, steers: true };
  const request = answers ? (await answerRun(cwd, "last", answers)).request : { resumeFromRunId: "last" };
  const run = await runWorkflow({ ...request, ...options, cwd, runner });
  return { ...run, started, fresh: started.map(({ label }) => label).sort() };
}
