// What stored runs have spent, added up.
export const GROUPINGS = ["workflow", "model", "label"] as const;
export type Grouping = (typeof GROUPINGS)[number];

export interface Spend {
  runs: number;
  calls: number;
  totalTokens: number;
  /** As in a `Usage`. */
  cachedTokens?: number;
  /** Of the calls whose price is known. */
  costUsd: number;
  /** The tokens, among all, of the other calls. */
  unpricedTokens: number;
}

export interface Costs {
  by: Grouping;
  since?: string;
  /** The dearest first. */
  rows: (Spend & { name: string })[];
  total: Spend;
  /** The runs that are left out, since their journals cannot be read. */
  unreadable: string[];
}
