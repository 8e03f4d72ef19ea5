export const meta = {
  name: "migrate",
  description:
    "Change many files, each in its own worktree, and merge into a branch those that pass real tests and a review.",
  phases: [{ title: "migrate" }, { title: "test the branch" }],
};

const FIX_ROUNDS = 3;
const RESOLVE_ROUNDS = 3;
const OUTPUT_CHARS = 6000;
const PATCH_CHARS = 60_000;

const USAGE = `Give an instruction, the files and a test command, as in:
Port this file to vitest; files: test/**/*.js; test: npx vitest run {file}`;

const VERDICT = {
  type: "object",
  required: ["approved", "reason"],
  properties: { approved: { type: "boolean" }, reason: { type: "string" } },
};

/** The input is a JSON object, or an instruction and then fields, each after a semicolon or on its own line. */
function readInput(input = "") {
  try {
    if (input.trimStart().startsWith("{")) return JSON.parse(input);
  } catch (error) {
    return { problem: `The input is not valid JSON: ${error.message}.` };
  }
  const [instruction, ...rest] = input.split(/(?:^|[\n;])\s*(files|test|branch):/i);
  const fields = { instruction: instruction.trim() };
  for (let n = 0; n < rest.length; n += 2) fields[rest[n].toLowerCase()] = rest[n + 1].trim();
  return fields;
}

function branchFor(instruction) {
  const words = instruction.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["files"];
  const whole = words.join("-");
  const start = [...words.slice(0, 6).join("-")].slice(0, 60).join("");
  // Two instructions that begin alike must not share a branch.
  const hash = [...whole].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 36 ** 4, 0);
  return `migrate/${start === whole ? start : `${start}-${hash.toString(36)}`}`;
}

/** There the path would not arrive, or would become the text of an inner shell. */
const isInsideQuotes = (test) =>
  test
    .match(/\\.|'[^']*'|"(?:\\.|[^"\\])*"/gs)
    ?.some((quoted) => /\{files?\}/.test(quoted) && !/^.\{files?\}.$/.test(quoted));

const tail = (text) => (text.length > OUTPUT_CHARS ? `…${text.slice(-OUTPUT_CHARS)}` : text).trim();

export default async function (
  { agent, diff, glob, items, log, merge, parallel, phase, readFile, sh, workspace },
  input,
) {
  const { problem, instruction, test, files: patterns = [], branch = branchFor(instruction ?? "") } = readInput(input);
  const missing = !instruction ? "instruction" : !test?.trim?.() && "test command";
  if (missing) return { ok: false, summary: `${problem ?? `There is no ${missing}.`} ${USAGE}` };
  if (isInsideQuotes(test))
    return {
      ok: false,
      summary: `{file} is inside a longer quoted text. Take it out, as in: sh -c 'lint "$@"' sh {file}`,
    };
  const wanted = Array.isArray(patterns) ? patterns : patterns.split(/,?\s+/).filter(Boolean);
  // A slip in one pattern would otherwise pass for a finished migration.
  for (const pattern of wanted)
    if (!pattern.startsWith("!") && (await glob(pattern)).length === 0)
      return { ok: false, summary: `No file matches ${pattern}. Correct it, or leave it out.` };
  const files = [...new Set([...items(), ...(wanted.length > 0 ? await glob(wanted) : [])])];
  if (files.length === 0) return { ok: false, summary: `There is no file. ${USAGE}` };
  // Such a path names the file in the user's checkout, which a child would then edit and test.
  const absolute = files.find((file) => /^(\/|~\/)/.test(file));
  if (absolute) return { ok: false, summary: `${absolute} is an absolute path. Give paths from the working folder.` };

  /** Gives what went wrong, if anything did. A path reaches the command as an argument, never as shell text. */
  async function runTests(label, workspaceHandle, paths) {
    const command = test.replace(/(["']?)\{files?\}\1/g, () => '"$@"');
    const ran = await sh({ label, workspaceHandle, check: false })`bash -c ${command} test ${paths}`;
    return ran.exitCode === 0 ? undefined : `The tests exit with ${ran.exitCode}:\n${tail(ran.stdout + ran.stderr)}`;
  }

  async function review(file, workspaceHandle, patch) {
    const cut = patch.length > PATCH_CHARS ? "\nThe patch goes on. Read the changed files for the rest." : "";
    const { approved, reason } = await agent(
      `Review a change to ${file}. Its tests pass. Approve it if it does all that was asked and nothing else. Reject it if it
weakens, skips or deletes a test to get there, changes behaviour that was to stay, or is unfinished, and say what to fix.

<instruction>\n${instruction}\n</instruction>
<patch>\n${patch.slice(0, PATCH_CHARS)}\n</patch>${cut}`,
      { label: "review", workspaceHandle, readOnly: true, schema: VERDICT },
    );
    return approved ? undefined : `The reviewer rejects the change: ${reason}`;
  }

  async function problemIn(file, workspaceHandle) {
    const failure = await runTests("test", workspaceHandle, [file]);
    if (failure) return failure;
    const patch = await diff(workspaceHandle);
    return patch === "" ? "Nothing has been changed." : review(file, workspaceHandle, patch);
  }

  async function land(file, workspaceHandle) {
    // A tree has only what is committed, and a child would be paid to find that out.
    await readFile(file, { workspaceHandle }).catch((error) => {
      throw new Error(`It must be a text file that is committed. ${error.message}`);
    });
    const tell = (label, prompt) => agent(prompt, { label, workspaceHandle, session: file });
    await tell(
      "change",
      `Change ${file} as instructed. You are in a git worktree of your own, while others change other files in theirs, so touch
another file only if this one needs it. Do not commit. Afterwards this command must pass: ${test}

<instruction>\n${instruction}\n</instruction>`,
    );
    let problem = await problemIn(file, workspaceHandle);
    for (let round = 1; problem && round <= FIX_ROUNDS; round++) {
      await tell("fix", `${problem}\n\nFix the cause. Never weaken, skip or delete a test to make it pass.`);
      problem = await problemIn(file, workspaceHandle);
    }
    for (let round = 0; !problem; round++) {
      const { merged, commit, conflicts } = await merge(workspaceHandle, { into: branch, message: `Migrate ${file}` });
      if (merged) return { file, commit };
      if (round === RESOLVE_ROUNDS) return { file, reason: `It still conflicts in ${conflicts.join(", ")}.` };
      await tell(
        "resolve",
        `Your change conflicts with others that have landed. The half-done merge is in your tree, with conflict markers in:
${conflicts.join("\n")}

Resolve them so that both sides' changes hold, and leave no marker. Do not commit, and do not abort the merge.`,
      );
      problem = await runTests("test", workspaceHandle, [file]);
    }
    return { file, reason: problem };
  }

  async function migrate(file) {
    const workspaceHandle = await workspace(file, "HEAD", { into: branch });
    const outcome = await land(file, workspaceHandle).catch((error) => ({ file, reason: error.message }));
    if (outcome.commit) return outcome;
    // The run that this one resumes may have landed a version that no longer holds.
    const obstacle = await merge(workspaceHandle, { into: branch, withdraw: true, label: "withdraw" }).then(
      ({ conflicts }) => conflicts.length > 0 && `Taking it off conflicts in ${conflicts.join(", ")}.`,
      (error) => error.message,
    );
    if (!obstacle) return outcome;
    return { file, reason: `${outcome.reason}\nIts earlier version is still on the branch. ${obstacle}`, stale: true };
  }

  phase("migrate");
  const outcomes = await parallel(
    files.map((file) => () => migrate(file).catch((error) => ({ file, reason: error.message }))),
    { keys: files, title: "files" },
  );
  const landed = outcomes.filter(({ commit }) => commit);
  const notLanded = outcomes.filter(({ commit }) => !commit);
  for (const { file, reason } of notLanded) log(`${file} did not land. ${reason.split("\n")[0]}`);
  if (landed.length === 0) return { ok: false, summary: `No file landed: ${notLanded[0].reason}`, landed, notLanded };

  phase("test the branch");
  const paths = landed.map(({ file }) => file);
  const testFailure = await runTests("test the branch", await workspace("branch", branch), paths);
  const summary = `${landed.length} of ${files.length} files landed on ${branch}, where the tests ${testFailure ? "fail" : "pass"}`;
  const stale = notLanded.filter((outcome) => outcome.stale).map(({ file }) => file);
  const but = stale.length > 0 ? `, but it still has an earlier version of ${stale.join(", ")}` : "";
  return { ok: !testFailure && !but, summary: summary + but, branch, landed, notLanded, testFailure };
}
