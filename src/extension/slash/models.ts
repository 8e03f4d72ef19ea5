// Pi's models, as a person names or picks them.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { oneLine } from "../../common/text.js";
import { idOf } from "../../host/runners/pi/turn.js";
import { route } from "../../host/steps/agent/models.js";
import type { ChildRunner } from "../../protocol/runner.js";

/** Pi's list dialog does not scroll. */
const MAX_CHOICES = 15;

export function availableModels(ctx: ExtensionContext): string[] {
  return ctx.modelRegistry.getAvailable().map(idOf);
}

/** `provider/id[:thinking]` as Pi spells it, by the rule that a call's `model` follows. Throws if Pi cannot run it. */
export function checkModel(ctx: ExtensionContext, typed: string): string {
  if (!/.\/./.test(typed)) throw new Error(`"${oneLine(typed, 80)}" is not a provider/id. See pi --list-models.`);
  const { model, thinking } = route({ model: typed }, undefined, { models: () => availableModels(ctx) } as ChildRunner);
  return thinking ? `${model}:${thinking}` : `${model}`;
}

/** `undefined` if the person leaves. A long list is first narrowed by a search. */
export async function pickModel({ ui }: ExtensionContext, title: string, all: string[]): Promise<string | undefined> {
  let found = all;
  while (found.length > MAX_CHOICES || found.length === 0) {
    const typed = await ui.input(`${title}: ${found.length} choices. Type part of a name`);
    if (typed === undefined) return undefined;
    const words = typed.toLowerCase().split(/\s+/);
    const exact = all.find((id) => id === typed.trim());
    if (exact) return exact;
    found = all.filter((id) => words.every((word) => id.toLowerCase().includes(word)));
  }
  return ui.select(title, found);
}
