// Spending over stored runs, as a table.
import { count, listed, oneLine } from "../common/text.js";
import type { Costs, Spend } from "../model/cost.js";
import { cachedPart, dollars } from "../model/outcome.js";
import { lines, table } from "./layout.js";

function price({ costUsd, unpricedTokens, totalTokens }: Spend): string {
  if (unpricedTokens === 0) return dollars(costUsd);
  if (unpricedTokens === totalTokens) return dollars(undefined);
  return `${dollars(costUsd)}, and ${count(unpricedTokens, "token")} at an unknown price`;
}

export function costText({ by, since, rows, total, unreadable }: Costs): string {
  const cells = (name: string, spend: Spend) => [
    oneLine(name, 60),
    ...[spend.runs, spend.calls].map((n) => n.toLocaleString("en-US")),
    spend.totalTokens.toLocaleString("en-US") + cachedPart(spend),
    price(spend),
  ];
  const head = [by, "runs", "calls", "tokens", "cost"];
  return lines(
    rows.length > 0
      ? table([head, ...rows.map((row) => cells(row.name, row)), cells("total", total)])
      : `No stored run has spent anything${since ? " in that time" : ""}.`,
    unreadable.length > 0 && `warning: left out, since their journals cannot be read: ${listed(unreadable)}`,
  );
}
