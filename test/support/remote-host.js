// One Pi that hosts many runs in turn, since a start is dearer than a run.
import { storedResult } from "./library.js";
import { until } from "./pi.js";
import { writeFiles } from "./scratch.js";

const DIALOGS = ["select", "input", "confirm"];

/** `replyTo(dialog)` plays the user. */
export function hostOver(project, args = [], replyTo = () => ({ cancelled: true })) {
  const rpc = project.rpc(args);
  let [answered, runs] = [0, 0];
  const dialogs = () => rpc.events.filter(({ method }) => DIALOGS.includes(method));
  rpc.child.stdout.on("data", () => {
    for (const dialog of dialogs().slice(answered)) {
      answered++;
      rpc.send({ type: "extension_ui_response", id: dialog.id, ...replyTo(dialog) });
    }
  });
  const ends = () => rpc.receipts.filter(({ eventKind }) => eventKind === "workflow_end");
  return {
    rpc,
    dialogs,
    /** In `body`, `inTree` is the options of a step in the run's worktree. */
    async run(body, flags = "") {
      const [name, before] = [`.locus-pi/w${++runs}.mjs`, ends().length];
      const source = `import { z } from "zod";
        export default async function ({ agent, parallel, workspace, sh }) {
          const inTree = { workspaceHandle: await workspace("w", "HEAD") };
          const failed = (error) => error.result?.failureCause ?? error.message;
          ${body}
        }`;
      writeFiles(project.cwd, { [name]: source });
      rpc.prompt(`/workflows run ${name} --trust ${flags}`);
      const end = await until(() => ends()[before]);
      return { ...storedResult(end), runDir: end.runDir };
    },
  };
}
