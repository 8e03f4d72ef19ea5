// A stack of pages in the editor's place: the frame, the keys and the redrawing that all our screens share.
import type { ExtensionContext, Theme } from "@mariozechner/pi-coding-agent";
import type { Component, KeyId, TUI } from "@mariozechner/pi-tui";
import { messageOf } from "../../common/errors.js";
import { fieldsOf, oneLine } from "../../common/text.js";
import type { Pi } from "../../host/runners/pi/adapter.js";
import { betweenDialogs } from "../../host/runners/pi/dialogs.js";
import type { Invocation } from "../slash/dispatch.js";
import { type Paint, unbroken } from "./paint.js";

export const REDRAW_MS = 250;
/** Pi's footer, and a line of its transcript. */
const PI_ROWS = 3;
/** Between Pi's transcript and its editor are the queued messages, the status line and the widgets. */
const PARTS_ABOVE = 3;

/** Keys this close together were pressed without a look at the screen. */
const BURST_MS = 700;

/**
 * Call it when Esc has closed a screen. In Pi's editor Esc interrupts the answer, with any run that its tool waits for. So
 * if the next key is Esc too, Pi does not get it, nor the rest of its burst.
 */
function guardEscape({ tui }: Pi, ctx: ExtensionContext): void {
  if (ctx.isIdle()) return;
  let lastAt: number | undefined;
  const end = ctx.ui.onTerminalInput((data) => {
    if (tui.isKeyRelease(data)) return undefined;
    const meant = lastAt !== undefined && performance.now() - lastAt > BURST_MS;
    if (meant || !tui.matchesKey(data, "escape") || ctx.isIdle()) return void end();
    lastAt = performance.now();
    ctx.ui.notify("The screen was closed already, so that Esc stopped nothing. To interrupt Pi, press it again.");
    return { consume: true };
  });
}

export interface Action {
  keys: KeyId[];
  /** Shown at the bottom. */
  hint?: string;
  /** A question to ask first. */
  confirm?: string;
  run(): unknown;
}

export interface Page {
  title: string;
  /** Lines above the body, wrapped. */
  head?(): string[];
  body(width: number, height: number): string[];
  /** Where the reader is, such as `3/40`. */
  position(): string;
  actions(): (Action | false | undefined)[];
  /** Called before each redraw, never twice at once. */
  refresh?(): unknown;
}

let drawn = false;

/** Whether a screen was drawn since the last time this was asked. The live panel, which Pi draws next, makes room. */
export function screenWasDrawn(): boolean {
  const was = drawn;
  drawn = false;
  return was;
}

export class Screen implements Component {
  private readonly pages: Page[] = [];
  private theme: Theme;
  private tui: TUI | undefined;
  private done = () => {};
  private closed = false;
  private afterwards: (() => unknown) | undefined;
  private asking: Action | undefined;
  private notice = "";
  private timer: NodeJS.Timeout | undefined;
  private refreshing = false;

  /** Or Pi 1.x takes PageUp and PageDown to scroll its transcript. */
  readonly capturesViewportInput = true;
  readonly runs: Invocation["runs"];
  readonly ctx: Invocation["ctx"];
  readonly perform: Invocation["perform"];

  constructor({ runs, ctx, perform }: Invocation) {
    this.runs = runs;
    this.ctx = ctx;
    this.perform = perform;
    this.theme = ctx.ui.theme;
  }

  readonly paint: Paint = (color, text) => this.theme.fg(color, text);

  /** Returns at once: while a command's handler is awaited, Pi takes no other command. */
  open(page: Page): undefined {
    this.push(page);
    void this.show().catch((error) => this.runs.closing || this.ctx.ui.notify(oneLine(messageOf(error), 400), "error"));
  }

  push(page: Page): void {
    this.pages.push(page);
    void this.refresh();
  }

  readonly back = (): void => void (this.pages.length > 1 ? this.pages.pop() : this.close());

  private readonly escape = (): void => {
    if (this.pages.length === 1) guardEscape(this.runs.pi, this.ctx);
    this.back();
  };

  /** `afterwards` runs once the editor is back. */
  close(afterwards?: () => unknown): void {
    this.closed = true;
    this.afterwards = afterwards;
    this.done();
  }

  tell(notice: string): void {
    this.notice = oneLine(notice, 400);
  }

  /** A child's question takes the editor's place too, so the screen steps aside for it and comes back. */
  private async show(): Promise<void> {
    while (!this.closed && !this.runs.closing) {
      await betweenDialogs(this.runs.closed, (stepAside) =>
        this.ctx.ui.custom<void>((tui, theme, _keys, done) => {
          Object.assign(this, { tui, theme, done });
          stepAside.addEventListener("abort", () => done());
          return this;
        }),
      );
    }
    await this.afterwards?.();
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  invalidate(): void {}

  private async attempt(work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.tell(messageOf(error));
    }
    this.tui?.requestRender();
  }

  private async refresh(): Promise<void> {
    if (this.refreshing) return this.tui?.requestRender();
    this.refreshing = true;
    const page = this.pages.at(-1);
    await this.attempt(() => page?.refresh?.());
    this.refreshing = false;
  }

  private actions(): Action[] {
    const own = this.pages.at(-1)?.actions() ?? [];
    const leave: Action[] = [
      { keys: ["escape"], hint: this.pages.length > 1 ? "esc back" : "esc close", run: this.escape },
      { keys: ["q", "ctrl+c"], run: () => this.close() },
    ];
    return [...own.filter((action): action is Action => !!action), ...leave];
  }

  handleInput(data: string): void {
    const { matchesKey, decodeKittyPrintable } = this.runs.pi.tui;
    const pressed = (key: KeyId) => (decodeKittyPrintable(data) ?? data) === key || matchesKey(data, key);
    const { asking } = this;
    const action = asking ? (pressed("y") ? asking : undefined) : this.actions().find(({ keys }) => keys.some(pressed));
    this.notice = "";
    this.asking = !asking && action?.confirm ? action : undefined;
    void this.attempt(() => action && !this.asking && action.run());
  }

  /** A throw from here ends Pi and its runs, and so does a line wider than the terminal in Pi 0.73. */
  render(width: number): string[] {
    let lines: string[];
    try {
      lines = this.frame(width);
    } catch (error) {
      lines = [this.paint("error", oneLine(`This page cannot be drawn (esc goes back): ${messageOf(error)}`, 400))];
    }
    return lines.map((line) => this.runs.pi.tui.truncateToWidth(line, width, "…"));
  }

  /** Pi 1.x makes room for these by cutting off the bottom of a screen, where it asks its questions. */
  private rowsAbove(width: number): number {
    const parts = this.tui?.children ?? [];
    const own = parts.findIndex((part) => [fieldsOf(part).children].flat().includes(this));
    const above = own > PARTS_ABOVE ? parts.slice(own - PARTS_ABOVE, own) : [];
    return Math.max(1, above.flatMap((part) => part.render(width)).length);
  }

  private frame(width: number): string[] {
    const { visibleWidth, wrapTextWithAnsi } = this.runs.pi.tui;
    const { paint, theme, asking, notice } = this;
    const page = this.pages.at(-1) as Page;
    drawn = true;
    // Armed by drawing, so that it lapses if another extension's dialog takes our place.
    this.timer ??= setTimeout(() => {
      this.dispose();
      void this.refresh();
    }, REDRAW_MS).unref();
    const wrap = (lines: string[]) => lines.flatMap((line) => wrapTextWithAnsi(line, Math.max(1, width - 1)));
    const hints = this.actions().flatMap(({ hint }) => hint ?? []);
    const question = asking && `${asking.confirm} y/n`;
    const foot = wrap([
      ...(notice ? [paint("warning", notice)] : []),
      question ? paint("warning", question) : paint("dim", unbroken(hints.join(" · "))),
    ]);
    const room = Math.max(6, (this.tui?.terminal.rows ?? 24) - PI_ROWS - this.rowsAbove(width)) - foot.length - 2;
    const head = wrap(page.head?.() ?? []).slice(0, Math.max(0, Math.floor(room / 2) - 1));
    if (head.length > 0) head.push("");
    const height = Math.max(1, room - head.length);
    const body = page.body(Math.max(1, width - 1), height);
    const rule = (label: string) =>
      paint("border", "─") + label + paint("border", "─".repeat(Math.max(0, width - 1 - visibleWidth(label))));
    const trail = this.pages.map(({ title }) => oneLine(title, 60));
    while (trail.length > 1 && visibleWidth(trail.join(" › ")) > width - 4) trail.shift();
    const indent = (line: string) => ` ${line}`;
    const position = page.position();
    return [
      rule(` ${theme.bold(paint("accent", trail.join(" › ")))} `),
      ...[...head, ...body, ...Array(Math.max(0, height - body.length)).fill("")].map(indent),
      rule(position && paint("muted", ` ${position} `)),
      ...foot.map(indent),
    ];
  }
}
