// The part of the extension that is loaded on first use.
export { runCommand } from "./command.js";
export { Runs } from "./runs.js";
export { runTool } from "./tool.js";
