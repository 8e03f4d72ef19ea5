// What a rehearsal answers when nobody has scripted it.
import { oneLine } from "../../protocol/text.js";
import { compute } from "../compute/pool.js";
import type { ChildRequest, Shape } from "./runner.js";

const SAMPLE_LIMIT_MS = 5000;

export function placeholderText({ prompt }: ChildRequest): string {
  return `[rehearsal] An answer to: ${oneLine(prompt, 100)}`;
}

export async function placeholderValue(shape: Shape): Promise<unknown> {
  return "choice" in shape
    ? shape.choice[0]
    : JSON.parse(await compute<string>("sample", "sampleOf", JSON.stringify(shape.schema), SAMPLE_LIMIT_MS));
}
