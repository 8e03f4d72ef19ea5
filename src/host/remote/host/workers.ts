// Who serves a queue, and what they all can do.
import { setTimeout } from "node:timers/promises";
import { count, listed, oneLine } from "../../../common/text.js";
import { type Offer, offerSchema } from "../../../protocol/remote.js";
import { type Exchange, everyoneOn } from "../exchange.js";
import { unreachable, VERSION } from "../server.js";

/** For a listener that does not answer. */
const ROLL_MS = 3000;

export interface Worker extends Offer {
  id: string;
  name: string;
}

/** Gives the workers that can take this host's steps, and what to say of the others. Refuses where there is none. */
export async function callRoll(exchange: Exchange, queue: string, family: string): Promise<[Worker[], string[]]> {
  const workers: Worker[] = [];
  const others: string[] = [];
  const { database, name: server } = exchange.server;
  let heard = () => {};
  exchange.onNotice = (notice, id) => {
    if (!("present" in notice)) return;
    const [name, version] = [oneLine(notice.present.name, 80), oneLine(notice.present.version, 40)];
    const offer = version === VERSION ? offerSchema.safeParse(notice.present.offer).data : undefined;
    if (offer?.database === database) workers.push({ ...offer, id, name });
    else if (offer)
      others.push(
        `The worker ${name} uses the server's database ${offer.database}, and this host ${database}: give both one address.`,
      );
    else
      others.push(
        `The worker ${name} has pi-workflow-host ${version}, and this host ${VERSION}: install one version everywhere.`,
      );
    heard();
  };
  const listening = await exchange.notify(everyoneOn(queue), { roll: { family } });
  const all = new Promise<void>((resolve) => {
    heard = () => workers.length + others.length >= listening && resolve();
    heard();
  });
  await Promise.race([all, setTimeout(ROLL_MS, undefined, { ref: false })]);
  exchange.onNotice = () => {};
  // So that the usual model does not depend on who answers first.
  workers.sort((a, b) => a.name.localeCompare(b.name));
  const [unlike] = others.sort();
  if (workers.length > 0)
    return [workers, unlike ? [`${count(others.length, "worker")} will get no work. ${unlike}`] : []];
  const none = `No worker serves the queue "${queue}" at ${server}. Start one: pi-workflows worker --queue ${queue}`;
  throw unreachable(unlike ?? none);
}

/** The model for a call that names none: the host's, or where that has none, the first worker's. Every worker must have it. */
export function usualModel(workers: Worker[], ofHost: string | undefined): string | undefined {
  const model = ofHost ?? workers.find((each) => each.model)?.model;
  const lacking = workers.filter(({ models }) => model !== undefined && models?.includes(model) === false);
  if (lacking.length === 0) return model;
  const fix = "Log in to its provider there, or choose a model that every worker has.";
  throw unreachable(`The worker ${listed(lacking.map(({ name }) => name))} has no model ${model}. ${fix}`);
}

/** Any worker may get a call, so it can have only a model that they all have. */
export function commonModels(workers: Worker[]): string[] | undefined {
  const [first, ...others] = workers.flatMap(({ models }) => (models ? [new Set(models)] : []));
  return first && [...first].filter((model) => others.every((each) => each.has(model)));
}
