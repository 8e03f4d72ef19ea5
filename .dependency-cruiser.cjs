// Which folder of src/ may import which. docs/architecture.md gives the reasons.
const CONTEXT = ["host/script", "host/store", "host/limits", "host/trees"];
const STEPS = [...CONTEXT, "host/context", "host/schema", "host/catalog", "host/runners"];

/** Each may also import `common`, `model` and `protocol`. */
const MAY_IMPORT = {
  worker: [],
  "host/schema": [],
  "host/script": [],
  "host/catalog": ["host/script"],
  "host/check": ["host/schema", "host/script", "host/catalog"],
  "host/trees": [],
  "host/store": ["host/trees"],
  "host/limits": [],
  "host/runners": ["host/trees"],
  "host/remote": ["host/trees", "host/runners"],
  "host/context": CONTEXT,
  "host/steps": STEPS,
  "host/run": [...STEPS, "host/steps", "host/remote"],
  views: ["host/store"],
  extension: ["host", "views"],
  cli: ["host", "views"],
};

const rule = (name, from, to) => ({ name, severity: "error", from, to });
const only = (folder, allowed) =>
  rule(
    `${folder.replace("/", "-")}-imports`,
    { path: `^src/${folder}/` },
    { path: "^src/", pathNot: `^src/(${[folder, ...allowed].join("|")})/` },
  );
const atRunTime = { dependencyTypesNot: ["type-only"] };
const PI = "@mariozechner/";

module.exports = {
  forbidden: [
    rule("no-circles", { path: "^src/" }, { circular: true }),
    only("common", []),
    only("model", ["common"]),
    only("protocol", ["common", "model"]),
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) => only(folder, ["common", "model", "protocol", ...allowed])),
    rule(
      "store-has-a-front",
      { path: "^src/", pathNot: "^src/host/store/" },
      { path: "^src/host/store/", pathNot: "^src/host/store/(writer|reader|runs|live)\\.ts$" },
    ),
    // Model roles are a file of the user's, not evidence.
    rule(
      "only-the-store-writes",
      { path: "^src/host/", pathNot: "^src/host/(store/|steps/agent/models\\.ts)" },
      { path: "^src/common/disk\\.ts$" },
    ),
    rule("views-are-pure", { path: "^src/views/" }, { path: "^src/host/", ...atRunTime }),
    rule("guest-has-no-node", { path: "^src/worker/guest/" }, { dependencyTypes: ["core"] }),
    rule("pi-comes-from-the-shim", { path: "^src/" }, { path: PI, ...atRunTime }),
    rule("only-its-runner-knows-pi", { path: "^src/", pathNot: "^src/(host/runners/pi|extension)/" }, { path: PI }),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: "node_modules" },
};
