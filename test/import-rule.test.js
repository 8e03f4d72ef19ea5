import { spawnSync } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { PACKAGE_ROOT } from "./support/pi-versions.js";
import { scratch } from "./support/scratch.js";

const use = (path) => `import { x } from "${path}";\nexport const y = x;\n`;
const useType = (path) => `import type { X } from "${path}";\nexport type Y = X;\n`;

it("fails on each import that goes against the layout, and on no other", () => {
  const target = "export const x = 1;\nexport type X = 1;\n";
  const cwd = scratch({
    ".dependency-cruiser.cjs": readFileSync(join(PACKAGE_ROOT, ".dependency-cruiser.cjs")),
    "src/host/evidence/x.ts": target,
    "src/host/run/x.ts": target,
    "src/host/run/allowed.ts": use("../evidence/x.js"),
    "src/views/allowed.ts": useType("../host/evidence/x.js"),
    "src/host/pi/allowed.ts": useType("@mariozechner/pi-coding-agent"),
    "src/protocol/bad.ts": useType("../host/run/x.js"),
    "src/host/evidence/bad.ts": use("../run/x.js"),
    "src/views/bad.ts": use("../host/evidence/x.js"),
    "src/worker/guest/bad.ts": use("node:fs"),
    "src/host/pi/bad.ts": use("@mariozechner/pi-coding-agent"),
    "src/host/run/bad.ts": useType("@mariozechner/pi-coding-agent"),
  });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(cwd, "node_modules"));
  const { status, stdout } = spawnSync("node_modules/.bin/depcruise", ["src"], {
    cwd,
    encoding: "utf8",
    env: { ...process.env, NO_COLOR: "1" },
  });
  expect([...stdout.matchAll(/error (\S+: \S+)/g)].map(([, found]) => found).sort()).toEqual([
    "guest-has-no-node: src/worker/guest/bad.ts",
    "host-evidence-imports: src/host/evidence/bad.ts",
    "only-host-pi-knows-pi: src/host/run/bad.ts",
    "pi-comes-from-the-shim: src/host/pi/bad.ts",
    "protocol-imports: src/protocol/bad.ts",
    "views-are-pure: src/views/bad.ts",
  ]);
  expect(status).toBeGreaterThan(0);
});
