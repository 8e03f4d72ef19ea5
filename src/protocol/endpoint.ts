import type { MessagePort } from "node:worker_threads";
import type { Endpoint } from "comlink";
// @ts-expect-error: comlink has no types at the path of this module.
import adapter from "comlink/dist/esm/node-adapter.mjs";

/** Listening to a port the web's way makes Node load all of `fetch`, in each thread, which takes longer than our start. */
export const endpointOf: (port: MessagePort) => Endpoint = adapter;
