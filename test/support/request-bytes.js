// What the package adds to each request of a session that does not use it.
import { PACKAGE_ROOT } from "./pi-versions.js";

export const MOST_ADDED_BYTES = 3000;

/** Pi lists each skill with its path, so the package counts as if it were in one of the longer usual places. */
const INSTALLED = "/Users/firstname.lastname/.nvm/versions/node/v24.11.0/lib/node_modules/pi-workflow-host";

/** `pi(args)` runs Pi to its exit against `model`. */
export async function requestBytes(model, pi) {
  const sent = async (...extension) => {
    await pi(["--no-session", ...extension, "-p", "Say ok"]);
    return Buffer.byteLength(
      JSON.stringify(model.requests.at(-1).body).replaceAll(`${PACKAGE_ROOT}/skills`, `${INSTALLED}/skills`),
    );
  };
  const alone = await sent();
  return { alone, added: (await sent("-e", PACKAGE_ROOT)) - alone };
}
