// The limits that a run can reach, each with a script that stays just below it and one that goes just above.
const MIB = 2 ** 20;
const nested = (depth) => `let a = 1; for (let i = 0; i < ${depth}; i++) a = [a];`;
const around = (limit, margin) => ({ below: limit - margin, above: limit + margin });

/** Each row: what is limited, a script's body for a size, the two sizes, and what the failure must say. */
export function sizeLimits({ memoryBytes, scriptBytes, messageBytes, outputBytes }) {
  const fix = (setting) => new RegExp(`(over|out of memory).*raise limits\\.${setting}`, "i");
  const message = (what, body) => [what, body, around(messageBytes, 512), fix("messageBytes")];
  const piece = Math.min(outputBytes / 32, 4 * MIB);
  return [
    ["memory", (n) => `return new ArrayBuffer(${n}).byteLength;`, around(memoryBytes, MIB), fix("memoryBytes")],
    ["the script's file", (n) => `return 1; //${"x".repeat(n)}`, around(scriptBytes, 256), fix("scriptBytes")],
    message("a prompt", (n) => `await agent("x".repeat(${n})); return 1;`),
    message("a log line", (n) => `log("x".repeat(${n})); return 1;`),
    message("an artifact", (n) => `dsl.publishArtifact("a", "x".repeat(${n})); return 1;`),
    message("a result", (n) => `return "x".repeat(${n});`),
    [
      "output",
      (n) => `const text = "x".repeat(${piece}); for (let i = 0; i < ${n}; i++) log(text); return 1;`,
      around(outputBytes / piece, 1),
      fix("outputBytes"),
    ],
  ];
}

const exactly = (limit) => ({ below: limit, above: limit + 1 });

export const FIXED_LIMITS = [
  [
    "nesting of groups",
    (n) => `const down = (n) => (n ? parallel([() => down(n - 1)]).then(() => 1) : 1); return down(${n});`,
    exactly(1000),
    /nested over 1000 deep\. Give the recursion an end/,
  ],
  ["nesting of a result", (n) => `${nested(n)} return a;`, exactly(500), /nested over 500 levels deep/],
  [
    "nesting of a shaped answer",
    (n) => `${nested(n)} await agent(JSON.stringify(a), { schema: {} }); return 1;`,
    exactly(200),
    /nested more than 200 levels deep/,
  ],
  [
    "a saved child's key",
    (n) => `return dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "k".repeat(${n}), keys: ["k".repeat(${n})] });`,
    exactly(200),
    /key.*200/,
  ],
  [
    "a Fusion member's label",
    (n) => `const members = [{ label: "x".repeat(${n}), model: "p/a" }, { label: "b", model: "p/b" }];
      return dsl.fusion("Why?", { mode: "tool-free", members, judge: { model: "p/j" } });`,
    exactly(120),
    /at most 120 characters/,
  ],
];

export const FILES = { "child.mjs": "export default () => 1;" };

/** A child whose prompt starts with a list submits that list. */
export const runner = {
  models: () => ["p/a", "p/b", "p/j"],
  async run({ prompt }, signal, host) {
    if (!prompt.startsWith("[")) return { text: "ok" };
    const calls = [{ value: JSON.parse(prompt.split("\n")[0]) }];
    while (!signal.aborted && !(await host.submit({ calls })).accepted);
    return {};
  },
};
