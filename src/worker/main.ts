// The thread's entry. One task is one root run.
import { messageOf } from "../common/errors.js";
import type { Ending } from "../protocol/messages.js";
import type { ThreadTask } from "../protocol/worker.js";
import { Channel } from "./channel.js";
import { Halt } from "./engine.js";
import { warmUp } from "./quickjs.js";
import { Scheduler } from "./scheduler.js";

function endingOf(error: unknown): Ending {
  return error instanceof Halt
    ? error.ending
    : { kind: "crashed", error: { name: "Error", message: messageOf(error) } };
}

/** A thread is often started while its launch is still being read. */
const warming = setTimeout(() => warmUp().catch(() => "a run will say what is wrong"), 3);

export default async function runScript(task: ThreadTask): Promise<void> {
  clearTimeout(warming);
  const channel = new Channel(task);
  const scheduler = new Scheduler(task, channel);
  const closed = new Promise((resolve) => task.port.once("close", resolve));
  const hungUp = closed.then((): Ending => ({ kind: "compute" }));
  const ending = await Promise.race([scheduler.run().catch(endingOf), hungUp]);
  try {
    channel.send({ t: "end", ending });
  } catch (error) {
    channel.send({ t: "end", ending: endingOf(error) });
  }
  channel.flush();
  scheduler.dispose();
  // The host hangs up once it has read everything, so a task that ends sooner has died.
  await closed;
}
