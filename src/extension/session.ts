// The part of the extension that is loaded on first use.
export { WORKFLOWS } from "./command.js";
export { FUSION } from "./fusion/command.js";
export { fusionTool, syncFusionTool } from "./fusion/tool.js";
export { Runs } from "./runs.js";
export { runTool } from "./tool.js";
export { dispatch } from "./verbs.js";
