import { expect, test } from "vitest";
import { SANDBOX, V8 } from "../support/engines.js";
import { runSource, SCRIPT, storedResult, workflow } from "../support/library.js";
import { marked } from "../support/marked.js";

test.each([
  ["a plain line", workflow("  §missing();")],
  [
    "awaits on the same line",
    workflow("await 1; try { await agent('a'); await (async () => await 2)(); §missing(); } finally {}"),
  ],
  ["non-ASCII text", workflow("// ünï\nawait agent('日本語 😀 é'); §missing();"), V8],
  ["CRLF", workflow("await 1;\n\n  await 2; §missing();").replaceAll("\n", "\r\n"), V8],
  ["a byte-order mark", "\ufeffexport default async () => { await 1; §missing(); }", V8],
  [
    "a hashbang, a template and a comment",
    `#!/usr/bin/env node\n${workflow("`a\nb`; /* c\n d */ await 1; §missing();")}`,
  ],
  ["a line separator in a string", workflow("'a\u2028b';\nawait 1; §missing();"), V8],
  ["a refused call", workflow("await 1; await §agent('');"), V8],
  ["a failed group", workflow("await 1; await §parallel([() => undefined]);"), V8],
  ["a synchronous refusal", workflow("await 1; §phase('');")],
  ["a loop's pattern", workflow("for await (const [a = await 1,\n b = §missing()] of [\n[]]) a")],
  ["a loop's list", workflow("for (const [a,\n b] of [await 1, §missing()]) a")],
  ["a loop's body", workflow("for (const [a,\n b] of [\n[]]) §missing()")],
  ["a timer", workflow("await new Promise(() => setTimeout(async () => { await 1; §missing(); }));")],
  ["a large script", workflow(`${"await 0;\n".repeat(5000)}await 1; §missing();`)],
])("an error names the author's line and column: %s", async (_name, text, ...alsoOn) => {
  const { source, line, column } = marked(text);
  for (const engine of [SANDBOX, ...alsoOn]) {
    expect(storedResult(await engine.runSource(source)).failureDiagnostic, engine.name).toMatchObject({ line, column });
  }
});

test.each([
  ["small", ""],
  ["large", "await 0;\r\n".repeat(5000)],
])("a syntax error in a %s script is refused with its place", async (_size, padding) => {
  const { source, line, column } = marked(`\ufeff${workflow(`${padding}'é'; const §= 1;`)}`);
  expect(await runSource(source)).toMatchObject({
    refused: true,
    error: `${SCRIPT}:${line}:${column}: Unexpected token.`,
  });
});
