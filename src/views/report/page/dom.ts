import { inert } from "../../../common/text.js";
import type { Excerpt, Head, Row } from "../data.js";

const [first, ...batches] = [...document.querySelectorAll('script[type="application/json"]')].map((script) => {
  script.remove();
  return JSON.parse(script.textContent ?? "");
});
export const head: Head = first;
export const rows: Row[] = batches.flat().sort((a: Row, b: Row) => (a.steps[0]?.[1] ?? 0) - (b.steps[0]?.[1] ?? 0));

type Child = Node | string | false | undefined;

/** The only way that text enters the page. */
export function el<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  props: string | Partial<HTMLElementTagNameMap[Tag]>,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = Object.assign(document.createElement(tag), typeof props === "string" ? { className: props } : props);
  node.append(...children.flatMap((child) => (typeof child === "string" ? inert(child) : child || [])));
  return node;
}

export function factList(className: string, facts: [string, string | false | undefined][]): HTMLElement {
  const shown = facts.filter(([, value]) => value);
  return el("dl", className, ...shown.map(([name, value]) => el("div", "", el("dt", "", name), el("dd", "", value))));
}

export function quoted({ text, problem, file }: Excerpt): Child[] {
  const where = file && el("code", "", `${head.dir}/${file}`);
  return [
    text !== undefined && el("pre", "", text),
    problem && el("p", "problem", problem),
    where && el("p", "quiet", problem ? "File: " : "Cut short. The whole is in ", where),
  ];
}

export const phaseName = (phase: number) => head.phases[phase] || "(no phase)";
export const startOf = (row: Row) => row.steps.find(([status]) => status === "running")?.[1];
