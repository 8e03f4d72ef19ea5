import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";

const ROLES = ".pi/agent/model-roles/config.json";

test(`${PI.name}: /workflows roles shows and assigns roles, and a headless caller hears every verb`, async () => {
  const roles = { slow: { model: "mock/m", thinking: "high" }, plan: "gone/x", "odd\x1b[2J": 5 };
  const project = await piProject({
    models: [{ id: "m" }, { id: "tiny" }],
    files: { "smol.mjs": workflow('return agent("hi", { modelRole: "smol", requireModelRole: true });') },
    home: { [ROLES]: { version: 1, other: "kept", roles } },
  });
  const [info, rejected] = ["workflow_info", "workflow_rejected"];
  const rows = [
    ["", info, /\/workflows roles.*--rehearse/s],
    ["stop", info, /No run is active/],
    ["role", rejected, /Did you mean "roles"/],
    ["roles", info, /smol +unassigned\nslow +mock\/m:high\nplan +unusable: .*gone\/x.*odd�\[2J +unusable/s],
    ["roles smol mock/tiyn", rejected, /Did you mean "mock\/tiny"/],
    ["roles smol tiny", rejected, /not a provider\/id/],
    ["roles mock/tiny smol", rejected, /role comes first/],
    ["roles smol mock/tiny low", rejected, /one role and one model/],
    ["roles SMOL Mock/Tiny:LOW", info, /now mock\/tiny:low\.$/],
    ["roles smol", info, /^smol +mock\/tiny:low$/],
    ["roles Plan none", info, /now unassigned/],
    ["roles sloww mock/m", info, /new role. Did you mean "slow"/],
  ];
  const { code, receipts } = await project.headless([...rows, ["run smol.mjs"]].map(([line]) => `/workflows ${line}`));
  expect(receipts.slice(0, rows.length)).toMatchObject(
    rows.map(([, eventKind, text]) => ({ eventKind, content: expect.stringMatching(text) })),
  );
  expect([code, project.model.requests.map(({ model }) => model)]).toEqual([2, ["tiny"]]);
  expect(JSON.parse(readFileSync(join(project.home, ROLES), "utf8"))).toEqual({
    version: 1,
    other: "kept",
    roles: { ...roles, smol: "mock/tiny:low", plan: null, sloww: "mock/m" },
  });
});
