import type { ExtensionAPI } from "@mariozechner/pi-coding-agent";

/** Leaves every other tool as it is. */
export function setToolActive(api: ExtensionAPI, name: string, active: boolean): void {
  const tools = api.getActiveTools();
  if (tools.includes(name) === active) return;
  api.setActiveTools(active ? [...tools, name] : tools.filter((tool) => tool !== name));
}
