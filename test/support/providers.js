// Providers on loopback that misbehave, in OpenAI's protocol and in Anthropic's.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { PI, piProject } from "./pi.js";
import { writeFiles } from "./scratch.js";

const openai = (status, type, code, message) => ({ status, body: { error: { message, type, param: null, code } } });
const anthropic = (status, type, message) => ({ status, body: { type: "error", error: { type, message } } });

/** Replies in the shapes that the two clients parse. */
export const ERRORS = {
  openai: {
    rate: openai(
      429,
      "requests",
      "rate_limit_exceeded",
      "Rate limit reached for m on requests per min (RPM): Limit 3.",
    ),
    overloaded: openai(503, "server_error", null, "The engine is currently overloaded, please try again later."),
    server: openai(500, "server_error", null, "The server had an error while processing your request."),
    quota: openai(
      429,
      "insufficient_quota",
      "insufficient_quota",
      "You exceeded your current quota, please check your plan and billing details.",
    ),
    key: openai(401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided: mock."),
    model: openai(404, "invalid_request_error", "model_not_found", "The model `m` does not exist."),
    invalid: openai(400, "invalid_request_error", "invalid_value", "Invalid value for 'messages'."),
  },
  anthropic: {
    rate: anthropic(429, "rate_limit_error", "This request would exceed your limit of 50 requests per minute."),
    overloaded: anthropic(529, "overloaded_error", "Overloaded"),
    server: anthropic(500, "api_error", "Internal server error"),
    quota: anthropic(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    key: anthropic(401, "authentication_error", "invalid x-api-key"),
    model: anthropic(404, "not_found_error", "model: m"),
    invalid: anthropic(400, "invalid_request_error", "messages: roles must alternate"),
  },
};

export const APIS = Object.keys(ERRORS);

const SSE = { "content-type": "text/event-stream" };
const event = (data) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

function anthropicEvents({ text, calls }) {
  const blocks = calls?.map(([name, args]) => [
    { type: "tool_use", id: `toolu_${crypto.randomUUID()}`, name, input: {} },
    { type: "input_json_delta", partial_json: JSON.stringify(args) },
  ]) ?? [
    [
      { type: "text", text: "" },
      { type: "text_delta", text },
    ],
  ];
  return [
    { type: "message_start", message: { id: "msg", role: "assistant", usage: { input_tokens: 10, output_tokens: 0 } } },
    ...blocks.flatMap(([content_block, delta], index) => [
      { type: "content_block_start", index, content_block },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason: calls ? "tool_use" : "end_turn" }, usage: { output_tokens: 5 } },
    { type: "message_stop" },
  ];
}

const OPENINGS = {
  openai: [{ id: "c", choices: [{ index: 0, delta: { role: "assistant", content: "HALF" } }] }],
  anthropic: anthropicEvents({ text: "HALF" }).slice(0, 3),
};

/** Replies that break the response. One that `begins` first streams half an answer. */
function misbehave(api, response, { begins, ending }) {
  const finish = () => {
    if (ending === "drop") response.destroy();
    else if (ending !== "silence") response.end(event(ending.body));
  };
  if (begins) response.writeHead(200, SSE).write(OPENINGS[api].map(event).join(""), finish);
  else finish();
}

/** What the decision model `ant/decider` answers: 100 tokens, which cost $10. */
const DECISION = { answers: {}, usage: { input_tokens: 100, output_tokens: 0 } };

async function startAnthropic(script) {
  const server = createServer(async (incoming, response) => {
    const body = await json(incoming).catch(() => undefined);
    if (!body) return;
    if (body.questions)
      return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(DECISION));
    const parts = body.messages.flatMap(({ content }) => (Array.isArray(content) ? content : [{ text: content }]));
    const request = {
      body,
      model: body.model,
      prompt: parts[0].text,
      turn: body.messages.filter(({ role }) => role === "assistant").length,
      toolResults: parts.filter(({ type }) => type === "tool_result").map(({ content }) => content),
    };
    const given = await script(request, response);
    const reply = typeof given === "string" ? { text: given } : given;
    if (reply?.delayMs) await setTimeout(reply.delayMs);
    if (reply?.status)
      response
        .writeHead(reply.status, { "content-type": "application/json", ...reply.headers })
        .end(JSON.stringify(reply.body));
    else if (reply) response.writeHead(200, SSE).end(anthropicEvents(reply).map(event).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A turn is 15 tokens, which cost $1.50. */
const cost = { input: 100_000, output: 100_000, cacheRead: 0, cacheWrite: 0 };
const MODELS = [...["m", "a", "b"].map((id) => ({ id, cost })), { id: "unpriced" }];

/**
 * A `piProject` with the providers `mock` and `oai`, which speak the protocol of OpenAI, and `ant`.
 * `script` also gets `api`, and `n`: how many earlier requests of that API had this prompt. It may also give
 * `{ begins, ending }`, where `ending` is "drop", "silence" or an error to send as an event.
 */
export async function providerProject({ script, settings, home, ...options }) {
  const requests = [];
  const sent = (prompt, api) => requests.filter((each) => each.prompt === prompt && (!api || each.api === api));
  const play = (api) => async (given, response) => {
    const request = { ...given, api, n: sent(given.prompt, api).length };
    requests.push(request);
    const reply = await script(request, response);
    return reply?.ending ? misbehave(api, response, reply) : reply;
  };
  const files = { ...home, ".locus-pi/settings.json": settings };
  const project = await piProject({ ...options, home: files, script: play("openai") });
  const provider = (api, baseUrl) => ({ api, baseUrl, apiKey: "mock", models: MODELS });
  const mock = provider("openai-completions", project.model.url);
  const providers = { mock, oai: mock, ant: provider("anthropic-messages", await startAnthropic(play("anthropic"))) };
  if (PI.current)
    providers.ant.models = [
      ...MODELS,
      { type: "classifier", id: "decider", api: "typesafe-system-one", contextWindow: 1000, cost },
    ];
  writeFiles(project.home, { ".pi/agent/models.json": { providers } });
  return { ...project, requests, sent };
}

/** The model of each API. */
export const MODEL_OF = { openai: "oai/m", anthropic: "ant/m" };

export const receiptsOf = ({ receipts }, kind) => receipts.filter(({ eventKind }) => eventKind === `workflow_${kind}`);
