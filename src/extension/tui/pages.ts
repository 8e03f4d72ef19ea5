// The two kinds of page. Each draws only what is in view, so its cost does not grow with what it holds.
import { cut, inert } from "../../common/text.js";
import type { Action, Page, Screen } from "./screen.js";

/** A longer line is broken up before it is wrapped. */
const LINE_CHARS = 2000;
export const CONTENT_CHARS = 524_288;

type Extras = Pick<Page, "title" | "head" | "refresh">;

function scrolling(move: (rows: number) => void, pageRows: number): Action[] {
  return [
    { keys: ["up", "k"], run: () => move(-1) },
    { keys: ["down", "j"], run: () => move(1) },
    { keys: ["pageUp"], run: () => move(-pageRows) },
    { keys: ["pageDown", "space"], run: () => move(pageRows) },
    { keys: ["home"], run: () => move(Number.NEGATIVE_INFINITY) },
    { keys: ["end"], run: () => move(Number.POSITIVE_INFINITY) },
  ];
}

/** Left and Right, or Tab, among a page's tabs or buttons. */
export function sideways(what: string, turn: (by: number) => void): Action[] {
  return [
    { keys: ["tab", "right"], hint: `←/→ ${what}`, run: () => turn(1) },
    { keys: ["shift+tab", "left"], run: () => turn(-1) },
  ];
}

interface List<T> extends Extras {
  /** A long list need make only the items that are asked for. */
  items(): Pick<readonly T[], "length" | "at">;
  /** Painted cells, which are lined up in columns. */
  cells(item: T, width: number): string[];
  empty(): string;
  open(item: T): unknown;
  actions?(selected: T | undefined): ReturnType<Page["actions"]>;
}

export function listPage<T>({ runs, paint }: Screen, list: List<T>): Page & { rewind(): void } {
  const { truncateToWidth, visibleWidth } = runs.pi.tui;
  let cursor = 0;
  let top = 0;
  let rows = 1;
  const move = (by: number) => {
    cursor = Math.max(0, Math.min(list.items().length - 1, cursor + by));
  };
  return {
    ...list,
    rewind: () => move(Number.NEGATIVE_INFINITY),
    position: () => (list.items().length > rows ? `${cursor + 1}/${list.items().length}` : ""),
    actions() {
      const selected = list.items().at(cursor);
      return [
        ...scrolling(move, rows),
        selected !== undefined && { keys: ["enter"], hint: "enter open", run: () => list.open(selected) },
        ...(list.actions?.(selected) ?? []),
      ];
    },
    body(width, height) {
      rows = height;
      move(0);
      top = Math.min(cursor, Math.max(top, cursor - height + 1));
      const items = list.items();
      const shown = Array.from({ length: Math.min(height, items.length - top) }, (_, n) =>
        list.cells(items.at(top + n) as T, width),
      );
      if (shown.length === 0) return runs.pi.tui.wrapTextWithAnsi(paint("muted", list.empty()), width);
      const widest = (n: number) => Math.max(...shown.map((cells) => visibleWidth(cells[n] ?? "")));
      const widths = shown[0]?.map((_, n) => Math.min(widest(n), Math.ceil(width / 2))) ?? [];
      return shown.map((cells, n) => {
        const padded = cells.map((cell, at) =>
          at + 1 < cells.length ? truncateToWidth(cell, widths[at] ?? 0, "…", true) : cell,
        );
        return `${top + n === cursor ? paint("accent", "→") : " "} ${padded.join("  ")}`;
      });
    },
  };
}

/** Text from anywhere, as lines that are safe to draw. */
export function linesOf(text: string): string[] {
  const piece = new RegExp(`[^\\n]{1,${LINE_CHARS}}\\n?|\\n`, "gu");
  return (inert(text).replaceAll("\t", "  ").match(piece) ?? []).map((line) => line.replace("\n", ""));
}

export function boundedLines(text: string, path: string): string[] {
  const rest = text.length > CONTENT_CHARS ? `\n\nThe rest is in ${path}` : "";
  return linesOf(cut(text, CONTENT_CHARS) + rest);
}

interface Text extends Extras {
  /** Safe, and perhaps painted. */
  lines(): string[];
  /** Start at the end, and stay there as it grows, until the reader scrolls up. */
  follow?: boolean;
  actions?: Page["actions"];
}

export function textPage({ runs }: Screen, text: Text): Page {
  /** A line, and a row of that line once it is wrapped. */
  type Spot = [line: number, row: number];
  let top: Spot = [0, 0];
  let atEnd = text.follow ?? false;
  let size = { width: 80, height: 1 };
  let bottom = 0;
  const wrapped = new Map<string, string[]>();
  const rowsOf = (n: number): string[] => {
    const line = text.lines()[n] ?? "";
    if (wrapped.size > 1000) wrapped.clear();
    const rows = wrapped.get(line) ?? runs.pi.tui.wrapTextWithAnsi(line, size.width);
    wrapped.set(line, rows);
    return rows;
  };
  const step = ([line, row]: Spot, by: number): Spot => {
    row += by;
    while (row < 0 && line > 0) row += rowsOf(--line).length;
    while (line < text.lines().length && row >= rowsOf(line).length) row -= rowsOf(line++).length;
    return [line, Math.max(0, row)];
  };
  const move = (by: number) => {
    const last = step([text.lines().length, 0], -size.height);
    const to = Number.isFinite(by) ? step(top, by) : by < 0 ? ([0, 0] as Spot) : last;
    const past = (to[0] - last[0] || to[1] - last[1]) >= 0;
    top = past ? last : to;
    atEnd = past && (text.follow ?? false);
  };
  return {
    ...text,
    position: () =>
      top[0] > 0 || bottom < text.lines().length ? `lines ${top[0] + 1}–${bottom} of ${text.lines().length}` : "",
    actions: () => [...scrolling(move, size.height), ...(text.actions?.() ?? [])],
    body(width, height) {
      if (width !== size.width) wrapped.clear();
      size = { width, height };
      move(atEnd ? Number.POSITIVE_INFINITY : 0);
      const rows: string[] = [];
      for (bottom = top[0]; bottom < text.lines().length && rows.length < height + top[1]; )
        rows.push(...rowsOf(bottom++));
      return rows.slice(top[1], top[1] + height);
    },
  };
}

export function plainPage(screen: Screen, title: string, text: string): Page {
  const lines = linesOf(text);
  return textPage(screen, { title, lines: () => lines });
}
