// What `orchestration-only` adds: a script that only arranges agents, each under a label of its own.
import type { AnyNode } from "acorn";
import { fieldsIn, stringOf } from "../../nodes.js";
import { quote } from "../findings.js";
import { METHODS } from "../methods.js";
import type { Rule } from "../subject.js";

export const authoringSubset: Rule = ({ tree, values, error }) => {
  for (const call of tree.all("CallExpression")) {
    const method = values.methodOf(call) ?? "";
    if (METHODS.get(method)?.touchesHost || method === "outputDir" || method === "publishPrimaryFile") {
      error(
        "WF_AUTHORING_SUBSET",
        call.callee,
        `${method}() is not orchestration. Let an agent do that, from its prompt.`,
      );
    }
    const typo = method === "agent" && fieldsIn(call.arguments[1]).get("choices");
    if (typo) error("WF_AUTHORING_SUBSET", typo.key, "Rename choices to choice.");
  }
};

export const labels: Rule = ({ values, error }) => {
  const taken = new Map<string, AnyNode>();
  for (const call of values.callsOf("agent")) {
    const node = fieldsIn(call.arguments[1]).get("label")?.value;
    const label = stringOf(node);
    if (!node || !label?.trim()) {
      error("WF_AGENT_LABEL_MISSING", node ?? call, 'Give this agent() a literal label, as in { label: "review" }.');
    } else if (taken.has(label)) {
      error(
        "WF_AGENT_LABEL_DUPLICATE",
        node,
        `Another agent() is labelled ${quote(label)}. Rename one.`,
        taken.get(label),
      );
    } else taken.set(label, node);
  }
};
