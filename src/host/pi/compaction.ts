// Puts the requests of Pi 0.73's compaction under the host. They would go uncounted and unwatched.
import type { StreamFunction } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { compactsThroughStream, type Pi } from "./adapter.js";

/** While the session compacts, its model names an API of ours, which hands each request to `stream`. */
export function routeCompaction({ ai }: Pi, session: AgentSession, stream: StreamFunction): void {
  if (compactsThroughStream(session)) return;
  const { state } = session.agent;
  const { model } = state;
  const api = `workflow-compaction-${session.sessionId}`;
  const forward: StreamFunction = (_standIn, context, options) => stream(model, context, options);
  session.subscribe(({ type }) => {
    if (type === "compaction_start") {
      ai.registerApiProvider({ api, stream: forward, streamSimple: forward }, api);
      state.model = { ...model, api };
    } else if (type === "compaction_end") {
      state.model = model;
      ai.unregisterApiProviders(api);
    }
  });
}
