import { expect, test } from "vitest";
import { ENGINES } from "../support/engines.js";
import { journalOf, runBody, storedResult } from "../support/library.js";

// `yes()` and `no()` settle when another branch says so, so each form resumes right after foreign code ran.
const FORMS = {
  await: "await yes(); mark()",
  "await in arguments": "((a, b) => mark())(await yes(), await yes())",
  catch: "try { await no() } catch { mark() }",
  "catch with a pattern": "try { await no() } catch ({ message }) { mark() }",
  finally: "try { try { await no() } finally { mark() } } catch {}",
  "finally that swallows": "out: try { await no() } finally { break out }\nmark()",
  "then()": "await yes().then(mark)",
  "catch()": "await no().catch(mark)",
  "finally()": "await yes().finally(mark)",
  combinators: "await Promise.all([Promise.any([no(), yes()]), Promise.allSettled([no()])]).then(mark)",
  "concise arrow": "await (async () => (await yes(), mark()))()",
  "arrow that gives an object": "await (async () => ({ a: await yes(), b: mark() }))()",
  "method and field": "await new (class { f = async () => await yes()\n async m() { await this.f(); mark() } })().m()",
  "for await body": "for await (const x of [yes()]) mark()",
  "for await head": "for await (const { a = mark() } of [yes()]);",
  "after for await": "for await (const x of two()) x\nmark()",
  "labelled for await": "a: for await (const x of two()) for await (const y of two()) continue a\nmark()",
  "for await that breaks": "for await (const x of two()) break\nmark()",
  "for await that rejects": "try { for await (const x of [no()]); } catch { mark() }",
  "for await before else": "if (1) for await (const x of two()) x\nelse 0\nmark()",
  yield: "for await (const x of (async function* () { yield yes(); mark() })());",
  "yield*": "for await (const x of (async function* () { yield* two(); mark() })());",
  "generator's finally":
    "for await (const x of (async function* () { try { yield 1 } finally { await yes(); mark() } })()) break",
  "caller of a shared generator": "const next = shared.next(); mark(); await next",
  "plain generator":
    "const g = (function* () { try { yield 1 } finally { mark() } })(); g.next(); await yes(); g.return()",
  // Node 20 lacks it.
  "Array.fromAsync": "await (Array.fromAsync?.([yes()], mark) ?? mark())",
  timer: "await new Promise((done) => setTimeout(() => done(mark())))",
  microtask: "await new Promise((done) => queueMicrotask(() => done(mark())))",
  agent: 'await agent("p"); mark()',
  "nested group": 'await parallel([async () => { await yes(); mark(); phase("inner"); return 1 }])',
  "after a nested group": 'await pipeline([1], () => { phase("inner"); return yes() }); mark()',
  "workflow()": "await dsl.workflow(async () => { await yes(); mark() })",
};

test.each(ENGINES)("with $name, every way to resume keeps the branch's own phase", async ({ runBody }) => {
  const forms = Object.entries(FORMS).map(([name, code]) => `[${JSON.stringify(name)}, async (mark) => {${code}}]`);
  const run = await runBody(`const waiting = [];
    const yes = () => new Promise((resolve) => waiting.push(() => resolve(1)));
    const no = () => new Promise((_, reject) => waiting.push(() => reject(new Error("no"))));
    async function* two() { yield await yes(); yield await yes(); }
    const shared = (async function* () { for (;;) yield 1; })();
    phase("root");
    await shared.next();
    setInterval(() => { for (const settle of waiting.splice(0).reverse()) settle(); });
    await parallel(["a", "b", "c", "d"].map((own) => async () => {
      phase(own);
      for (const [name, form] of [${forms}]) await form(() => log(name + " in " + own));
      return own;
    }));
    log("end in root");
    return 1;`);
  expect(storedResult(run).error).toBeUndefined();
  const lines = journalOf(run, "log").filter(({ source }) => source === "script");
  expect(lines.filter(({ message, phase }) => !message.endsWith(` in ${phase}`))).toEqual([]);
  expect(lines).toHaveLength(forms.length * 4 + 1);
});

const AWKWARD = [
  "let a = 1\nawait a\n++a\nreturn a",
  "const f = async x => x\nconst g = async () => await f(2)\n;[1].map(f)\nreturn g()",
  "async function* g() { const a = yield\n[1].length\nyield\n(2)\nyield\n`t` }\nconst all = []\nfor await (const x of g()) all.push(x)\nreturn all",
  "let n=0;for await(const a of[1,2])for await(const b of[3])n+=a*await b;return-await n",
  "let n=0;do for await(const a of[1])n++\nwhile(n<3)return n",
  "const f=async a=>async b=>await await a+await(b);return(await f(1))(2)",
  "switch(await 1){case await 1:for await(var x of[5]);default:return typeof await x+x}",
  "return [(await 2) ** 2, new (await Array)(2).length, (await null)?.x ?? await 3, await/a/.test('a')]",
  "let n=0;a:for(;;){do n++;while(n<2)if(n>4)break a;else while(n<3)n++\nelse_:for(var i=0;i<2;i++)continue a}return[n,i]",
  "let n=0\nif(n)while(0);else do while(n<2)n++\nwhile(0)\n++n\nfor(const f=async()=>await 1;n<5;)n+=await f()\nreturn n",
  "try{throw await 1}catch(e){return e}finally{}",
  "try { var v = 1; function f() { return 2 } v += f() // end\n} catch {} return v",
  "const e = 5; try { return e } finally { await 0 }",
  "const f = async () => // why\n  /* and */ await 1 // so\nreturn f()",
  "const o = { async *[Symbol.asyncIterator]() { yield 1 }, await: 2 }\nfor await (o.x of o) ;\nreturn o.x + o.await",
  "const f = async (a = async () => await 1) => { 'use\\x20nothing'; return a() }\nreturn f()",
  "return 'await \u0000 \u2028 x'.length",
];

test("the rewrite does not change what awkward code means", async () => {
  const AsyncFunction = (async () => {}).constructor;
  const expected = await Promise.all(AWKWARD.map((code) => new AsyncFunction(code)()));
  const run = await runBody(`return [${AWKWARD.map((code) => `await (async()=>{${code}})()`)}]`);
  expect(storedResult(run)).toMatchObject({ ok: true, result: JSON.parse(JSON.stringify(expected)) });
});
