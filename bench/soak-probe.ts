// A Pi extension whose `/probe` tells how much memory Pi holds after garbage collection.
import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { ExtensionAPI } from "@mariozechner/pi-coding-agent";

export default function (pi: ExtensionAPI): void {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  pi.registerCommand("probe", {
    async handler(_args, ctx) {
      // Finalizers run between collections, and free more.
      for (let round = 0; round < 3; round++) await setTimeout(50, collect());
      ctx.ui.notify(`probe ${JSON.stringify(process.memoryUsage())}`);
    },
  });
}
