// The connection to Valkey or Redis, and the names that we use there.
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { setTimeout } from "node:timers/promises";
import { Redis, ReplyError } from "ioredis";
import { attempted, messageOf, Refusal } from "../../common/errors.js";
import { REMOTE_VARIABLE } from "../../common/processes.js";
import { secretsIn } from "../../common/text.js";

export const VERSION: string = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")).version;

/** Of every key and channel, so that one rule of an ACL covers them. */
export const PREFIX = "pi-workflows";
const ACL_RULE = `~${PREFIX}:* &${PREFIX}:* +@all -@dangerous +info`;
const CONNECT_MS = 4000;
const RECONNECT_MS = 500;

/** Each version has its own, so that a worker never takes what it cannot do. */
export const queueNameOf = (queue: string) => `${queue}@${VERSION}`;

export const unreachable = (message: string) => new Refusal("remote_unavailable", message);

export interface Server {
  /** Without the password. */
  name: string;
  /** Channels reach all of a server's databases, and a queue only one. */
  database: number;
  /** What must not be shown of its address. */
  secrets: string[];
  commands: Redis;
  listener: Redis;
}

function problemOf(error: unknown): string {
  const said = messageOf(error) || String(error);
  if (/WRONGPASS|NOAUTH|without any password/.test(said)) return `refuses the user or the password (${said})`;
  if (/NOPERM|ACL failure|can't (run|access)/.test(said))
    return `does not let this user do enough (${said}). Give it the rule ${ACL_RULE}`;
  if (/altnames/.test(said)) return `has a certificate for another name (${said})`;
  if (/certificate/i.test(said))
    return `has a certificate that is not trusted (${said}). Name its authority's file in NODE_EXTRA_CA_CERTS`;
  if (/DB index/.test(said)) return `has no such database (${said})`;
  if (/ECONNRESET|EPIPE|SSL routines|TLS connection|no answer/.test(said))
    return `cannot be reached (${said}). Check that it is rediss:// for TLS, and redis:// without`;
  if (error instanceof ReplyError)
    return `cannot hold a queue (${said}). Use one writable Valkey, or Redis 6.2 or later, and no cluster`;
  return `cannot be reached (${said})`;
}

/** Its error shows nothing of the address, since a password with a `/` in it is read as a host. */
function readAddress(address = ""): URL {
  const url = attempted(() => new URL(address.trim()));
  const isWhole = url?.host && /^(\/\d*)?$/.test(url.pathname) && !(url.search + url.hash).includes("@");
  if (isWhole && /^rediss?:$/.test(url.protocol) && attempted(() => [decodeURIComponent(url.username + url.password)]))
    return url;
  const marks = address.includes("@") ? " In a password, write / as %2F, # as %23, ? as %3F and % as %25." : "";
  throw unreachable(
    `Set ${REMOTE_VARIABLE} to the server's address, such as rediss://user:password@host:6379.${marks}`,
  );
}

/** A password that could be a word of honest text is known only with the host that follows it. */
function secretsOf({ password, host }: URL): string[] {
  const forms = password ? [password, decodeURIComponent(password)] : [];
  return [...new Set(forms.flatMap((form) => secretsIn([form])[0] ?? `:${form}@${host}`))];
}

/** A server that takes no writes, scripts or messages from us would otherwise look like one with no worker, or no work. */
function probe(commands: Redis): Promise<unknown> {
  const key = `${PREFIX}:probe`;
  const script = "redis.call('set', KEYS[1], '') return redis.call('getdel', KEYS[1])";
  return Promise.all([commands.eval(script, 1, key), commands.publish(key, "")]);
}

/** ioredis takes only a socket's first error. TLS can give a second, which would end the process. */
function muffle(connection: Redis): Redis {
  connection.stream?.on("error", () => {});
  return connection;
}

/** Rejects within seconds, with the cause. Once it has been reached, a connection comes back by itself. */
export async function connect(address: string | undefined, channels: string[]): Promise<Server> {
  const url = readAddress(address);
  const name = `${url.protocol}//${url.host}`;
  // A hosted server may be told from its neighbours only by this name, which Node does not send by itself.
  const isNamed = url.protocol === "rediss:" && !isIP(url.hostname.replace(/[[\]]/g, ""));
  const tls = isNamed ? { tls: { servername: url.hostname } } : {};
  const options = { ...tls, lazyConnect: true, maxRetriesPerRequest: null, retryStrategy: () => RECONNECT_MS };
  const [commands, listener] = [new Redis(url.href, options), new Redis(url.href, options)];
  // The listener stays on: ioredis prints an error that nobody takes.
  const failed = new Promise<never>((_, reject) => {
    for (const each of [commands, listener]) each.on("error", reject).on("connect", () => muffle(each));
  });
  const late = setTimeout(CONNECT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`no answer in ${CONNECT_MS / 1000} s`);
  });
  try {
    await Promise.race([failed, late, Promise.all([probe(commands), listener.subscribe(...channels)])]);
    return { name, database: commands.options.db ?? 0, secrets: secretsOf(url), commands, listener };
  } catch (error) {
    for (const each of [commands, listener]) muffle(each).disconnect();
    throw unreachable(`The server ${name}, from ${REMOTE_VARIABLE}, ${problemOf(error)}.`);
  }
}

/** For tidying up, which must not wait for a server that has gone. */
export const briefly = (work: Promise<unknown>) =>
  Promise.race([work.catch(() => {}), setTimeout(1000, undefined, { ref: false })]);
