import type { Meta, Target } from "./result.js";

/** One row of the catalog. */
export interface Listed {
  name: string;
  source: Target["source"];
  /** Absent for a group with no root script, and for what is too broken to have one. */
  path?: string;
  /** Its file or folder, as a person would type it. */
  locator: string;
  /** The folder that it shares with the other scripts of its name, if it has one. */
  folder?: string;
  /** The root name, if this is a child. */
  parent?: string;
  meta?: Meta;
  /** Why it cannot run. */
  problem?: string;
  /** An earlier source has its name. */
  shadowedBy?: Target["source"];
}
