// One long-lived Pi, driven over RPC.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { PACKAGE_ROOT, piEnvironment } from "../test/support/pi-versions.js";

const PATIENCE_MS = 300_000;

export function startPi(version, home, cwd) {
  const extensions = ["-e", PACKAGE_ROOT, "-e", join(PACKAGE_ROOT, "bench/soak-probe.mjs")];
  const pi = spawn("pi", ["--mode", "rpc", "--no-session", ...extensions], {
    cwd,
    env: { ...piEnvironment(version, home), PI_WORKFLOWS_REMOTE: process.env.PI_WORKFLOWS_REMOTE },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const heard = new EventEmitter().setMaxListeners(0);
  const exited = once(pi, "exit");
  const prompt = (message) => pi.stdin.write(`${JSON.stringify({ type: "prompt", message })}\n`);
  createInterface({ input: pi.stdout }).on("line", (line) => {
    const { type, method, message } = JSON.parse(line);
    if (method === "notify" && message.startsWith("probe ")) heard.emit("probe", JSON.parse(message.slice(6)));
    if (type !== "message_end" || !message.details?.eventKind) return;
    const { eventKind, runId } = message.details;
    if (eventKind === "workflow_rejected") heard.emit("error", new Error(message.content));
    else heard.emit(eventKind === "workflow_end" ? runId : eventKind, message.details);
  });
  const died = (code) => heard.emit("error", new Error(`Pi ended early, with ${code}`));
  pi.once("exit", died);
  const next = async (name) => (await once(heard, name, { signal: AbortSignal.timeout(PATIENCE_MS) }))[0];
  let launching = Promise.resolve();

  return {
    pid: pi.pid,
    /** One launch at a time, since a start receipt does not say which command it answers. */
    launch(command) {
      let end;
      const started = launching.then(() => {
        // The end receipt may come in the same chunk as the start receipt.
        heard.once("workflow_start", ({ runId }) => {
          end = once(heard, runId);
          end.catch(() => {});
        });
        prompt(`/workflows ${command}`);
        return next("workflow_start");
      });
      launching = started;
      return {
        started,
        stop: async () => prompt(`/workflows stop ${(await started).runId}`),
        ended: async () =>
          (
            await patiently(
              started.then(() => end),
              `No end to: ${command}`,
            )
          )[0],
      };
    },
    memoryHeld() {
      prompt("/probe");
      return next("probe");
    },
    async quit() {
      pi.off("exit", died).stdin.end();
      assert.deepEqual(await patiently(exited, "Pi did not exit"), [0, null]);
    },
    async kill() {
      pi.off("exit", died).kill();
      await Promise.race([exited, setTimeout(10_000, null, { ref: false }).then(() => pi.kill("SIGKILL"))]);
    },
  };
}

function patiently(promise, complaint) {
  return Promise.race([promise, setTimeout(PATIENCE_MS, complaint, { ref: false }).then(assert.fail)]);
}
