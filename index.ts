// Pi resolves its own modules only for TypeScript that it loads itself, so this shim hands them to the built code.
import * as ai from "@mariozechner/pi-ai";
import * as sdk from "@mariozechner/pi-coding-agent";
import * as tui from "@mariozechner/pi-tui";
import { activate } from "./dist/extension.js";

export default (api: sdk.ExtensionAPI) => activate({ api, sdk, ai, tui });
