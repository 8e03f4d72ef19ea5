// An MCP server on stdio. It logs its start and each call to the file named by its argument.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const log = (line) => appendFileSync(process.argv[2], `${line}\n`);
const inputSchema = { type: "object", properties: { key: { type: "string" } } };
const tools = [
  { name: "look", description: "Reads a note", inputSchema, annotations: { readOnlyHint: true } },
  { name: "erase", description: "Erases a note", inputSchema },
];
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "notes", version: "1" },
  }),
  "tools/list": () => ({ tools }),
  "tools/call": ({ name, arguments: { key } }) => {
    log(`${name} ${key}`);
    return { content: [{ type: "text", text: `did ${name} ${key}` }] };
  },
};

log("start");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const reply = methods[method] ? { result: methods[method](params) } : { error: { code: -32601, message: method } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}
