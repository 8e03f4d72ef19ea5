// The connection to Valkey or Redis, and the names that we use there.
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Redis } from "ioredis";
import { attempted, messageOf, Refusal } from "../../common/errors.js";
import { REMOTE_VARIABLE } from "../../common/processes.js";

export const VERSION: string = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")).version;

/** Of every key and channel, so that one rule of an ACL covers them. */
export const PREFIX = "pi-workflows";
const CONNECT_MS = 4000;
const RECONNECT_MS = 500;

/** Each version has its own, so that a worker never takes what it cannot do. */
export const queueNameOf = (queue: string) => `${queue}@${VERSION}`;

export const unreachable = (message: string) => new Refusal("remote_unavailable", message);

export interface Server {
  /** Without the password. */
  name: string;
  commands: Redis;
  listener: Redis;
}

function problemOf(error: unknown): string {
  const said = messageOf(error) || String(error);
  if (/WRONGPASS|NOAUTH|without any password/.test(said)) return `refuses the user or the password (${said})`;
  if (/NOPERM/.test(said)) return `does not let this user do enough (${said})`;
  if (/certificate/i.test(said))
    return `has a certificate that is not trusted (${said}). Name its authority's file in NODE_EXTRA_CA_CERTS`;
  return `cannot be reached (${said})`;
}

/** Rejects within seconds, with the cause. Once it has been reached, a connection comes back by itself. */
export async function connect(address: string | undefined, channels: string[]): Promise<Server> {
  const url = attempted(() => new URL(address?.trim() ?? ""));
  if (!url?.host || !/^rediss?:$/.test(url.protocol))
    throw unreachable(`Set ${REMOTE_VARIABLE} to the server's address, such as rediss://user:password@host:6379.`);
  const name = `${url.protocol}//${url.host}`;
  const options = { lazyConnect: true, maxRetriesPerRequest: null, retryStrategy: () => RECONNECT_MS };
  const [commands, listener] = [new Redis(url.href, options), new Redis(url.href, options)];
  // The listener stays on: ioredis prints an error that nobody takes.
  const failed = new Promise<never>((_, reject) => {
    for (const each of [commands, listener]) each.on("error", reject);
  });
  const late = setTimeout(CONNECT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`no answer in ${CONNECT_MS / 1000} s; is it rediss:// for TLS, and redis:// without?`);
  });
  try {
    await Promise.race([failed, late, Promise.all([commands.ping(), listener.subscribe(...channels)])]);
    return { name, commands, listener };
  } catch (error) {
    for (const each of [commands, listener]) each.disconnect();
    throw unreachable(`The server ${name}, from ${REMOTE_VARIABLE}, ${problemOf(error)}.`);
  }
}

/** For tidying up, which must not wait for a server that has gone. */
export const briefly = (work: Promise<unknown>) =>
  Promise.race([work.catch(() => {}), setTimeout(1000, undefined, { ref: false })]);
