// The keys and tokens of this Pi's logins, which must not leave a worker in what its steps print.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { attempted } from "../../../common/errors.js";
import { fieldsOf, masked, secretsIn } from "../../../common/text.js";
import type { Pi } from "./adapter.js";

/** Bedrock's client reads these itself, so Pi has no key for it. */
const VARIABLES = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"];

/** Gives the way to ask for them, since Pi renews a subscription's tokens as it works. */
export async function secretsOf({ sdk }: Pi, { modelRegistry }: ExtensionContext): Promise<() => Set<string>> {
  // Asking for a subscription's token could renew it, so that is read from its file.
  const keyed = modelRegistry.getAvailable().filter((model) => !modelRegistry.isUsingOAuth(model));
  const providers = [...new Set(keyed.map(({ provider }) => provider))];
  const keys = await Promise.all(providers.map((each) => modelRegistry.getApiKeyForProvider(each).catch(() => "")));
  const secrets = new Set(secretsIn([...keys, ...VARIABLES.map((name) => process.env[name])]));
  const file = join(sdk.getAgentDir(), "auth.json");
  let readAt: number | undefined;
  return () => {
    attempted(() => {
      const changedAt = statSync(file, { throwIfNoEntry: false })?.ctimeMs;
      if (changedAt === readAt) return;
      for (const { access, refresh } of Object.values(JSON.parse(readFileSync(file, "utf8"))).map(fieldsOf))
        for (const token of secretsIn([access, refresh])) secrets.add(token);
      readAt = changedAt;
    });
    return secrets;
  };
}

/** Pi's HTML holds its session in base64, where no search for a secret would find it. */
export function maskedHtml(html: string, secrets: Iterable<string>): string {
  return html.replace(/(<script id="session-data"[^>]*>)([^<]*)/, (_all, tag: string, data: string) => {
    return tag + Buffer.from(masked(Buffer.from(data, "base64").toString(), secrets)).toString("base64");
  });
}
