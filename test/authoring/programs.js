// Random programs for the rewrite: every way to suspend, in every position, with semicolons left out at random.
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are source code
import { parse } from "acorn";
import fc from "fast-check";

// In a template, E is an expression, S a statement, B a list of statements and N a fresh number.
// A trailing `;` may become a line break. `<x:…>` is a part with other rules; see SCOPES.
const LEAVES = ["N", "N", "x", "x++", "t(N)", "t(x)", "later(N)", "'s'", "null", "/a/.test('a')"];
const AWAITS = [
  "await N",
  "await later(N)",
  "await(E)",
  "await t(E)",
  "await await x",
  "await thenable(N)",
  "await no(N)",
];
const YIELDS = ["(yield)", "(yield E)", "t(yield E)", "(yield*each(E,E))", "(yield* two())", "(yield yield N)"];
const EXPRESSIONS = [
  ...["t(E)", "t(E,E)", "(E,E)", "E + E", "E < E", "(E)&&E", "(E)||E", "((E)??(E))", "E?E:E", "(E)**2", "!E", "- E"],
  ...["typeof E", "void E", "(x=E)", "(x+=E)", "(o.p??=E)", "(o[t(E)]=E)", "[E,...[E]][1]", "`${E}-${E}`", "t`${E}`"],
  ...[
    "({[E]:E})",
    "({...{a:E}}).a",
    "(E)?.[E]",
    "o.no?.(E)",
    "new(E,Array)(2).length",
    "([x=E]=[])[0]",
    "('p'in{p:E})",
  ],
  ...["(()=>(<sync:E>))()", "(function(){<sync:B>})()", "[...function*(){<generator:B>}()].length"],
  ...["(class{static [(E,'k')]=<field:E>}).k", "(class extends(E,Object){static{<field:B>}}).name"],
];
const ASYNC_CALLS = [
  ...["(async()=>(<async:E>))()", "(async x=>await t(<async:E>))(N)", "(async()=>{<async:B>})()"],
  ...["(async function(a=async()=>t(<async:E>)){<async:B>return a()})()", "({async m(){<async:B>}}).m()"],
  ...["new class{f=async()=>t(<async:E>);async #m(){<async:B>}g(){return this.#m().then(this.f)}}().g()"],
  ...["drive(async function*(){<stream:B>}(),N)", "later(N).then(async()=>t(<async:E>)).finally(t)"],
].flatMap((call) => [
  `await ${call}`,
  `await Promise.allSettled([${call},(async()=>t(await 0))()]).then(all=>all[0].value)`,
]);

const SIMPLE = [
  "t(E);",
  "x=E;",
  "E;",
  "++x;",
  "[x]=[E];",
  "(t)(N);",
  "`a`;",
  "-x;",
  "/a/.test(t(N));",
  "var v=E;",
  "{}",
];
const RARE = ["throw E;", "throw new RangeError(E);", "return E;", "return;"];
const STATEMENTS = [
  ...[
    "if(E)S",
    "if(E)S else S",
    "{B}",
    "{let x=N;B}",
    "{const{a=E}={};t(a);}",
    "<label:{B}>",
    "{function f(){<sync:B>}f();}",
  ],
  ...["{const f=async()=>await t(<async:N>);B}", "switch(E){case E:<switch:B>default:<switch:B>}"],
  ...[
    "try{B}catch(e){t(e);B}",
    "try{B}catch{B}",
    "try{B}finally{B}",
    "try{B}catch({e=E}){t(e);}finally{B}",
    "try{throw E;}catch([e]){B}finally{B}",
  ],
];
const LOOPS = [
  ...[
    "for(let i=0;i<2&&go();i++)<loop:S>",
    "for(x=(E);go();E)<loop:S>",
    "while(go()&&(E))<loop:S>",
    "do <loop:S> while(go()&&(E));",
  ],
  ...["for(const i of[E,E])<loop:S>", "for(const i in{a:E,b:1})<loop:S>", "for(x of closing())<loop:S>"],
  ...["for(const[i=E]of[[],[]])<loop:S>", "for({[E]:x=E}of closing())<loop:S>", "for(o[E]in{a:1,b:2})<loop:S>"],
  ...["for(let{i=E}in{a:1})<loop:S>", "for([x=E]of[closing(),[]])<loop:S>"],
];
const ASYNC_LOOPS = [
  ...[
    "for await(const i of[E,later(N)])<loop:S>",
    "for await(x of two())<loop:S>",
    "for await(o.p of closing())<loop:S>",
  ],
  ...["for await(const[i=E]of[[],[]])<loop:S>", "for await(x of async function*(){<stream:B>}())<loop:S>"],
  ...["for await(let{[E]:i=E}of two())<loop:S>", "for await({x=E}of two())<loop:S>", "for await(o[E]of two())<loop:S>"],
  ...["for await(var[v]of two())<loop:S>", "for await(const{x}of[x])<loop:S>"],
];

const FUNCTION = { jumps: [], labels: [], returns: true };
const SCOPES = {
  sync: () => FUNCTION,
  field: () => ({ ...FUNCTION, returns: false }),
  generator: () => ({ ...FUNCTION, yields: true }),
  async: () => ({ ...FUNCTION, awaits: true }),
  stream: () => ({ ...FUNCTION, awaits: true, yields: true }),
  switch: (scope) => ({ ...scope, jumps: [...scope.jumps, "break;"] }),
  loop: (scope) => ({
    ...scope,
    jumps: [
      ...scope.jumps,
      "break;",
      "continue;",
      ...scope.labels.flatMap((name) => [`break ${name};`, `continue ${name};`]),
    ],
  }),
};

/** What the programs call. `t` keeps the order in which things were computed, and `go` bounds every loop. */
const PRELUDE = `const trace = [], o = {}; let x = 0, fuel = 12;
const t = (v) => (trace.push(v instanceof Error ? v.name : typeof v === "object" ? typeof v : String(v)), v);
const go = () => fuel-- > 0, later = async (v) => await v, no = async (v) => { if (v % 4 === 0) throw v };
const thenable = (v) => ({ then(done) { done(t(v)) } });
function* each(...list) { for (const v of list) yield v }
function* closing() { try { yield 1; yield 2 } finally { t("closed") } }
const two = () => Object.assign(closing(), { [Symbol.asyncIterator]: async function* () { try { yield* closing() } finally { t(await later("late")) } } });
async function drive(g, n) { t((await g.next()).value); t((await g[["next", "return", "throw"][n % 3]](n)).value); for await (const v of g) t(v) }
`;

function program(random) {
  let serial = 0;
  const pick = (list) => list[random.next().value % list.length];
  const when = (condition, list) => (condition ? list : []);

  function expand(template, scope, depth) {
    return template.replace(
      /<(\w+):(\{B\}|[ESBN])>|(?<![A-Za-z])[ESBN](?![A-Za-z]{2})|B(?=return|default)|;$|;(?=[B}])/g,
      (hole, kind, inner) => {
        if (kind === "label") {
          const name = `l${++serial}`;
          return `${name}:${expand(inner, { ...scope, jumps: [...scope.jumps, `break ${name};`] }, depth)}`;
        }
        if (kind) return expand(inner, SCOPES[kind](scope), depth);
        if (hole === ";") return pick([";", ";", ";\n", "\n", "\n", " // end\n", "/*\n*/"]);
        if (hole === "N") return ++serial;
        if (hole === "B") return expand(pick(["S", "S S", "S S S"]), scope, depth);
        return (hole === "E" ? expression : statement)(scope, depth - 1);
      },
    );
  }

  function expression(scope, depth) {
    const suspends = [...when(scope.awaits, [AWAITS]), ...when(scope.yields, [YIELDS])];
    const kinds =
      depth < -2
        ? [LEAVES]
        : [LEAVES, ...suspends, ...when(depth > 0, [EXPRESSIONS, EXPRESSIONS, ...when(scope.awaits, [ASYNC_CALLS])])];
    return expand(pick(pick(kinds)), scope, depth);
  }

  function statement(scope, depth) {
    const loops = [LOOPS, ...when(scope.awaits, [ASYNC_LOOPS])];
    const kinds = [
      SIMPLE,
      [...SIMPLE, ...when(scope.returns, RARE), ...when(scope.yields, ["yield;", "yield E;", "x=yield;"])],
    ];
    const kind = pick([
      ...kinds,
      ...when(scope.jumps.length, [scope.jumps]),
      ...when(depth > 0, [STATEMENTS, STATEMENTS, ...loops]),
    ]);
    const labels = Array.from({ length: loops.includes(kind) ? pick([0, 0, 1, 2, 3]) : 0 }, () => `l${++serial}`);
    return labels.map((name) => `${name}:`).join("") + expand(pick(kind), { ...scope, labels }, depth);
  }

  return expand("B", SCOPES.async(), 4);
}

/** An expression for a promise of everything that the program computed. */
export const traced = (body) =>
  `(async () => {${PRELUDE}try { t(await (async () => {${body}})()) } catch (e) { t("threw"); t(e) }\nreturn [...trace, String(typeof x), fuel] })()`;

/** A missing semicolon can join two lines into something that is not JavaScript. */
function parses(body) {
  try {
    return parse(`async () => {${body}}`, { ecmaVersion: 2025, sourceType: "module" });
  } catch {
    return false;
  }
}

export const programs = (seed, numRuns) =>
  fc.sample(fc.infiniteStream(fc.nat()), { seed, numRuns, unbiased: true }).map(program).filter(parses);
