// Makes this Pi a worker: its models, logins, tools and gates serve the steps of other machines' runs.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import type { Connect } from "../../host/remote/worker/job.js";
import { serve } from "../../host/remote/worker/serve.js";
import { type Pi, trustsProject } from "../../host/runners/pi/adapter.js";
import { connectToPi } from "../../host/runners/pi/runner.js";
import { maskedHtml, secretsOf } from "../../host/runners/pi/secrets.js";
import type { RunningWorker } from "../../model/worker.js";
import type { WorkerRequest } from "../../protocol/bridge.js";
import { CHECK_TOOL } from "../tools/definitions.js";

export async function serveInPi(
  pi: Pi,
  ctx: ExtensionContext,
  { worker, address }: WorkerRequest,
  log: (line: string) => void,
): Promise<RunningWorker> {
  // A worker without a login can still run commands.
  const needs = { rehearse: false, modelOptional: true };
  const connect: Connect = async (cwd, { agentTools, trusted }, secrets) => {
    const trust: PropertyDescriptorMap =
      trustsProject(ctx) === undefined ? {} : { isProjectTrusted: { value: () => trusted } };
    const inCheckout = Object.create(ctx, { cwd: { value: cwd }, ...trust });
    const runner = await connectToPi(pi, inCheckout, { ...needs, projectRoot: cwd, agentTools }, [CHECK_TOOL]);
    return {
      ...runner,
      async run(...given) {
        const result = await runner.run(...given);
        return { ...result, html: result.html && maskedHtml(result.html, secrets()) };
      },
    };
  };
  const runner = await connectToPi(pi, ctx, { ...needs, projectRoot: ctx.cwd, agentTools: [] }, [CHECK_TOOL]);
  if (runner.models?.().length === 0)
    log("warning: Pi has no model here, so a run that has one will be refused. Log in with pi, and start again.");
  return serve({ ...worker, address, runner, connect, secrets: await secretsOf(pi, ctx), log });
}
