// What the verbs' arguments stand for.
import { findProject } from "../common/files.js";

export const project = () => findProject(process.cwd());
