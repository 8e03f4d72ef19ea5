// What the verbs' arguments stand for.
import { invalidRequest, messageOf } from "../common/errors.js";
import { findProject } from "../common/files.js";

export const project = () => findProject(process.cwd());

/** `read` throws a plain error that says what is wrong with the value. */
export function numberIn(flag: string, typed: string, read: (typed: string) => number): number {
  try {
    return read(typed);
  } catch (error) {
    throw invalidRequest(`${flag} ${typed}: ${messageOf(error)}.`);
  }
}
