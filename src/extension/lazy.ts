// The part of the extension that is loaded on first use.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import type { RunHandle } from "../host/run/frontend.js";
import { handoffTaken } from "../host/run/handoff.js";
import { Background } from "./session/background.js";
import { Runs } from "./session/runs.js";
import { dispatch } from "./slash/dispatch.js";
import { Panel } from "./tui/panel.js";
import { WORKFLOWS } from "./workflows/command.js";

export { FUSION } from "./fusion/command.js";
export { fusionTool, syncFusionTool } from "./fusion/tool.js";
export { complete } from "./slash/menu.js";
export { runTool } from "./tools/workflow.js";
export { dispatch, WORKFLOWS };

/** Where a person is watching, each run has its panel, and the questions that it ends with are put to them. */
export class WatchedRuns extends Runs {
  readonly background = new Background(this);
  private readonly panel = new Panel(this);

  override async start(...[ctx, ...launch]: Parameters<Runs["start"]>): Promise<RunHandle> {
    const run = await super.start(ctx, ...launch);
    if (ctx.hasUI) void this.watch(ctx, run).catch((error) => this.closing || console.error(error));
    return run;
  }

  private async watch(ctx: ExtensionContext, { done, folder }: RunHandle): Promise<void> {
    this.panel.update(ctx);
    const { operatorHandoff } = await done;
    this.panel.update(ctx);
    // The model that started the run may answer it in the meantime.
    if (operatorHandoff && (await this.untilIdle(ctx)) && !this.closing && !handoffTaken(folder))
      await dispatch(WORKFLOWS, this, `continue ${folder.runId}`, ctx);
  }
}
