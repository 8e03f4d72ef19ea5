import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { AgentSession } from "@mariozechner/pi-coding-agent";

export function transcriptOf({ sessionManager }: AgentSession): string {
  return [sessionManager.getHeader(), ...sessionManager.getEntries()]
    .map((entry) => `${JSON.stringify(entry)}\n`)
    .join("");
}

export function transcriptSoFar(session: AgentSession): string {
  const message = session.agent.state.streamingMessage;
  return (
    transcriptOf(session) + (message?.role === "assistant" ? `${JSON.stringify({ type: "message", message })}\n` : "")
  );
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
