// The keys by which providers send a request to the machine that has its start cached. Pi uses the session's id, so no child
// would find what its siblings left. One key for all would be no better: OpenAI spreads a busy key over machines, and a long
// child would lose its own turns. So a child holds a key while it runs, and then leaves it to the next of its kind.
import type { AgentSession, SessionHeader } from "@mariozechner/pi-coding-agent";
import { fieldsOf } from "../../../common/text.js";
import type { ChildRequest } from "../../../protocol/runner.js";
import { wrapStream } from "./child-session.js";
import type { Request } from "./request.js";

/** These make only a cache's key and routing headers of the id. Others keep state under it, as Anthropic's does a thread. */
const STATELESS = ["openai-completions", "openai-responses", "azure-openai-responses", "mistral-conversations"];
/** Its WebSocket belongs to the id, so only the request's body gets the key. */
const CODEX = "openai-codex-responses";

function keyed([model, context, options]: Request, key: string): Request {
  if (STATELESS.includes(model.api)) return [model, context, { ...options, sessionId: key }];
  const onPayload = async (payload: unknown) => {
    const body = fieldsOf(payload).prompt_cache_key ? { ...fieldsOf(payload), prompt_cache_key: key } : payload;
    return (await options?.onPayload?.(body, model)) ?? body;
  };
  return [model, context, { ...options, onPayload }];
}

export class CacheKeys {
  /** For each kind of child, how many running children have each key. */
  private readonly pools = new Map<string, Map<string, number>>();

  /** Gives the function that hands the key on. A stored session keeps the key in its header, even if another has it now. */
  hold(session: AgentSession, { persona, entries }: ChildRequest): () => void {
    const { model, sessionId } = session;
    const header: (SessionHeader & { cacheKey?: string }) | null = session.sessionManager.getHeader();
    if (!header || !model || ![...STATELESS, CODEX].includes(model.api)) return () => {};
    // The folder is left out: it comes late in the system prompt, so children in worktrees share all before it.
    const kind = JSON.stringify([model.provider, model.id, persona, session.getActiveToolNames()]);
    const pool = this.pools.get(kind) ?? new Map<string, number>();
    this.pools.set(kind, pool);
    const [free] = [...pool].find(([, holders]) => holders === 0) ?? [];
    if (free && !entries) header.cacheKey = free;
    const key = header.cacheKey ?? sessionId;
    const count = (change: number) => void pool.set(key, (pool.get(key) ?? 0) + change);
    count(1);
    // A compaction's request has an id of its own, or none.
    wrapStream(
      session,
      (inner) =>
        (...sent) =>
          inner(...(sent[2]?.sessionId === sessionId ? keyed(sent, key) : sent)),
    );
    return () => count(-1);
  }
}
