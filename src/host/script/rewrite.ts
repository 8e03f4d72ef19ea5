// Makes a branch survive `await` in an engine without AsyncLocalStorage: each async function saves the branch on
// entry and restores it wherever it can resume. It also steps around what QuickJS gets wrong.
import type { AnyNode, BlockStatement, ForOfStatement, Program } from "acorn";
import { fullAncestor } from "acorn-walk";
import type MagicString from "magic-string";
import type { Dialect } from "../../model/workflow.js";
import { CONTEXT, SCREEN } from "../../protocol/worker.js";
import { isFunction, namesIn } from "./nodes.js";

const SAVE = `const ${CONTEXT.saved}=${CONTEXT.get}();`;
const RESTORE = `${CONTEXT.set}(${CONTEXT.saved});`;
const THROWN = "__workflowThrown";
const ITEM = "__workflowItem";

/** The last of `ancestors`, or the outermost of its labels: nothing may come between a loop and its label. */
function withLabels(ancestors: AnyNode[]): AnyNode {
  const outside = ancestors.slice(0, -1).findLastIndex((each) => each.type !== "LabeledStatement");
  return ancestors[outside + 1] as AnyNode;
}

/** The label next to the loop that `name` labels. QuickJS lets `continue` name no other. */
function innermostLabel(name: string, ancestors: AnyNode[]): string {
  const labels = ancestors.filter((each) => each.type === "LabeledStatement");
  const named = labels.findLastIndex(({ label }) => label.name === name);
  return labels.slice(named).find(({ body }) => body.type !== "LabeledStatement")?.label.name ?? name;
}

export function rewrite(code: MagicString, program: Program, semicolons: Set<number>, dialect: Dialect): void {
  const source = code.original;
  const ends = new Set<number>();
  // Children are visited first, so each later text goes outside what is already there.
  const before = (offset: number, text: string) => code.prependRight(offset, text);
  const after = (offset: number, text: string) => code.appendLeft(offset, text);
  const wrap = (node: AnyNode, open: string, close: string) => {
    before(node.start, open);
    if (node.type.endsWith("Statement") && semicolons.delete(node.end)) after(node.end, ";");
    after(node.end, close);
    ends.add(node.end);
  };
  const begin = (block: BlockStatement, text: string) => after(block.start + 1, text);

  function forOf({ left, body, await: waits }: ForOfStatement, loop: AnyNode): void {
    const declaration = left.type === "VariableDeclaration" ? left : undefined;
    const target = declaration?.declarations[0]?.id;
    // QuickJS mishandles the iterator when the head throws or yields, so a head that could do so moves into the body.
    const moves = target?.type !== "Identifier";
    const wrapBody = (open: string, close: string) => {
      before((moves ? left : body).start, open);
      wrap(body, "", close);
    };
    if (moves) {
      after(left.start, `const ${ITEM} `);
      wrap(left, declaration ? "" : "(", declaration ? `=${ITEM};` : `=${ITEM});`);
      code.move(left.start, left.end, body.start);
      wrapBody("{", "}");
    }
    if (waits) {
      // It waits for the iterator to close after a `break`, but not after a throw.
      wrapBody(`{${RESTORE}try{`, `}catch(e){${THROWN}=[${SCREEN}(e)];break}}`);
      wrap(loop, `{let ${THROWN};try{`, `}finally{${RESTORE}if(${THROWN})throw ${THROWN}[0]}}`);
    }
    // The head's names must still hide outer ones from the expression after `of`.
    const names = moves && target && declaration?.kind !== "var" ? namesIn(target) : [];
    if (names.length > 0) wrap(loop, "{", `let ${names}}`);
  }

  fullAncestor(program, (node: AnyNode, _state, ancestors: AnyNode[]) => {
    const resumable = () => ancestors.findLast(isFunction)?.async ?? true;
    if (isFunction(node) && node.async) {
      if (node.body.type === "BlockStatement") begin(node.body, SAVE);
      else wrap(node.body, `{${SAVE}return `, "}");
    } else if (node.type === "AwaitExpression" || (node.type === "YieldExpression" && resumable())) {
      if (node.type === "AwaitExpression") wrap(node.argument, ` ${CONTEXT.awaits}((`, "))");
      wrap(node, `${CONTEXT.set}(${CONTEXT.saved},`, ")");
    } else if (node.type === "TryStatement") {
      // QuickJS lets a script catch running out of memory; the run must fail all the same.
      wrap(node.block, "{try", `catch(e){throw ${SCREEN}(e)}}`);
      // It also skips `finally` when the pattern of a `catch` throws.
      if (node.finalizer && node.handler?.param) {
        before(node.start, "try{");
        after(node.handler.end, "}");
      }
      if (!resumable()) return;
      // A rejection skips the restore that follows its `await`.
      if (node.handler) begin(node.handler.body, RESTORE);
      if (node.finalizer) begin(node.finalizer, RESTORE);
    } else if (node.type === "ForOfStatement") {
      forOf(node, withLabels(ancestors));
    } else if (node.type === "ForStatement" || node.type === "WhileStatement" || node.type === "DoWhileStatement") {
      // QuickJS blames an interrupted loop on the last call before it, so that call must be on the loop's own line.
      wrap(withLabels(ancestors), `{${CONTEXT.get}();`, "}");
    } else if (node.type === "ContinueStatement" && node.label) {
      const label = innermostLabel(node.label.name, ancestors);
      if (label !== node.label.name) wrap(node.label, "/*", `*/${label}`);
    }
  });
  // A closing bracket could join the next line to a statement that the author ended without a semicolon.
  for (const offset of semicolons) if (ends.has(offset)) after(offset, ";");
  if (dialect === "claude") {
    // The file is the body of the entry, in which neither a hashbang nor `export` may stand.
    const blank = (start: number, end: number) => code.update(start, end, source.slice(start, end).replace(/./g, " "));
    if (source.startsWith("#!")) code.update(0, 2, "//");
    for (const node of program.body) {
      if (node.type === "ExportNamedDeclaration") blank(node.start, node.declaration?.start ?? node.end);
    }
    before(0, "export default async function(){");
    after(source.length, "\n}");
  }
}
