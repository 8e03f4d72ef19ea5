export const meta = {
  name: "post-code-review",
  description: "Review the shape of a commit, range, file or function from four sides, and keep what is proven.",
  profile: "standard",
  phases: [
    { title: "scope" },
    { title: "audit-barrier" },
    { title: "necessity" },
    { title: "synthesis" },
    { title: "publish" },
  ],
};

const LANES = ["boundaries", "simplicity", "contracts", "style"];
const keys = ["scope", "boundaries", "simplicity", "contracts", "style", "necessity", "synthesis"];

export default async function run(
  { invokeWorkflow, log, parallel, phase, publishPrimaryArtifact, workspaceDir },
  input,
) {
  log(`Reports with no assigned path are in ${workspaceDir()}`);
  phase("scope");
  await invokeWorkflow({ child: "scope", input, key: "scope", keys });
  phase("audit-barrier");
  await parallel(
    LANES.map((lane) => () => invokeWorkflow({ child: lane, input, key: lane, keys })),
    { keys: LANES },
  );
  phase("necessity");
  await invokeWorkflow({ child: "necessity", input, key: "necessity", keys });
  phase("synthesis");
  const synthesis = await invokeWorkflow({ child: "synthesis", input, key: "synthesis", keys });
  phase("publish");
  publishPrimaryArtifact("review-summary.md", synthesis.result);
  return synthesis.result;
}
