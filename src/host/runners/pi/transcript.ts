// A child's session as the host gets it: entry by entry, and as HTML.
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AssistantMessage, AssistantMessageEvent, ToolResultMessage } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { fieldsOf, nonBlank } from "../../../common/text.js";
import type { ChildEvent, ChildHost } from "../../../protocol/runner.js";
import { messagesRecorded } from "./child-session.js";

export function textOf(content: AssistantMessage["content"] | ToolResultMessage["content"]): string {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

/** Gives the function that sends the host the session's entries that it has not had yet. It has the first `sent`. */
export function entrySender(session: AgentSession, host: Pick<ChildHost, "emit">, sent = 0): () => Promise<void> {
  const { sessionManager } = session;
  return async () => {
    await messagesRecorded(session);
    const entries = [sessionManager.getHeader() ?? {}, ...sessionManager.getEntries()];
    for (const entry of entries.slice(sent)) host.emit({ type: "entry", entry });
    sent = entries.length;
  };
}

const STREAMED = { thinking_delta: "thinking", text_delta: "answer", toolcall_delta: "tool" } as const;

export function streamedPart(event: AssistantMessageEvent): ChildEvent | undefined {
  if (!("delta" in event)) return undefined;
  const { type, contentIndex: part, delta: text, partial } = event;
  return { type: "streaming", part, kind: STREAMED[type], name: nonBlank(fieldsOf(partial.content[part]).name), text };
}

/** Pi renders only sessions that have a file, so such a child works in a scratch folder. */
export class HtmlScratch {
  private constructor(readonly dir: string) {}

  static async create(): Promise<HtmlScratch> {
    return new HtmlScratch(await mkdtemp(join(tmpdir(), "pi-workflow-")));
  }

  async render(session: AgentSession, name: string): Promise<string> {
    const html = await readFile(await session.exportToHtml(join(this.dir, "transcript.html")), "utf8");
    const title = name.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
    return html.replace(/<title>.*?<\/title>/s, () => `<title>Agent transcript — ${title}</title>`);
  }

  remove(): Promise<void> {
    return rm(this.dir, { recursive: true, force: true });
  }
}
