// What one child does about a provider's fault: wait and go on in the same session, give up, or stop the run.

import { excerptOf } from "../../common/excerpt.js";
import { sha256 } from "../../common/files.js";
import { count, duration, oneLine, redact } from "../../common/text.js";
import type { Entry } from "../../model/journal.js";
import { failedWith } from "../../model/result.js";
import type { ChildRequest, Fault } from "../../protocol/runner.js";
import type { Applicant, Failed, Permit } from "./admission.js";
import { blamesRequest, classify, type FaultKind, passes, retryAfterOf, wordingOf } from "./faults.js";
import type { Holds } from "./holds.js";
import type { Limits } from "./settings.js";

type TryPlain = () => Promise<Fault | undefined>;

/** Failures in a row before a plain request is sent. Each that is answered doubles it, for that error. */
const PATIENCE = { first: 3, most: 24 };
/** Without a plain request: how many different prompts must meet the same error. */
const PROMPTS_REFUSED = 5;
const STALL_RETRIES = 2;
/** In units of the first back-off. */
const LONGEST_BACKOFF = 60;
const QUOTA_PROBE = { shortest: 15, longest: 300 };

const RETRIED: FaultKind[] = ["rate", "passing", "login"];
/** These are about the account or the model, so one call is enough. */
const CERTAIN: FaultKind[] = ["quota", "key", "login", "model"];
/** Under any other status, an error may be quoting the request or the model's own output. */
const ACCOUNT_STATUSES = [401, 402, 429];

interface Outage {
  problem: string;
  fix: string;
  /** Waiting will not end it. */
  lasts?: boolean;
  /** The provider's other models may still work. */
  ofModel?: boolean;
}

const UNEXPLAINED: Outage = { problem: "refuses every request for", fix: "Wait or fix that", ofModel: true };
const OUTAGES: Partial<Record<FaultKind, Outage>> = {
  quota: { problem: "has no quota left", fix: "Wait or top it up" },
  rate: { problem: "keeps refusing requests", fix: "Wait" },
  passing: { problem: "keeps failing", fix: "Wait" },
  stall: { problem: "has stopped answering", fix: "Wait or raise limits.idleMs" },
  key: { problem: "refuses your key", fix: "Log in again", lasts: true },
  login: { problem: "has no login that works", fix: "Log in again", lasts: true },
  model: { problem: "cannot run the model", fix: "Choose another model", lasts: true, ofModel: true },
  denied: {
    problem: "denies access to",
    fix: "Check your account or choose another model",
    lasts: true,
    ofModel: true,
  },
};

/** A provider may quote the key that it refused. */
const quote = ({ message }: Fault) => redact(oneLine(message, 400));
/** For the journal: a provider may name the cause last. */
const inFull = ({ message }: Fault) => redact(excerptOf(message, 20_000));

interface RecoveryRules {
  runId: string;
  limits: Limits;
  waitForQuotaMs: number | undefined;
  /** Absent where nobody can be asked. */
  holds: Holds | undefined;
}

/** What recovery needs of a child. */
export interface Recovering {
  readonly request: ChildRequest;
  /** Its call failed in the run that this one resumes. */
  readonly failedBefore: boolean;
  /** Absent where the runner cannot send a plain request. */
  readonly tryPlain: TryPlain | undefined;
  write(entry: Entry): void;
  readonly attempt: Applicant & { excuse(): void };
  untimed<T>(wait: () => Promise<T>): Promise<T>;
}

export class Recovery {
  /** What the child's last request met, unless it was answered. */
  fault: FaultKind | undefined;
  /** The text of that fault. */
  error: string | undefined;
  /** The runner has told of a turn or a fault, so the error that its child ends with is no news. */
  private reported = false;
  private retries = 0;
  /** Since the last turn that succeeded. */
  private faults = 0;
  private stalls = 0;
  /** Those of `stalls` that came before a first byte. The next answer shows that they were waits in a queue. */
  private waits = 0;

  constructor(
    private readonly permit: Permit,
    private readonly rules: RecoveryRules,
    private readonly child: Recovering,
  ) {}

  answered(): void {
    this.reported = true;
    this.fault = this.error = undefined;
    this.faults = 0;
    this.stalls -= this.waits;
    this.waits = 0;
    this.permit.provider.answered();
    this.permit.answered();
  }

  /** False where the fault is final. If the child is aborted meanwhile, it must not go on either. */
  async recover(fault: Fault): Promise<boolean> {
    const { provider } = this.permit;
    const { retries, backoffMs } = this.rules.limits;
    this.reported = true;
    const kind = await this.kindOf(fault);
    this.fault = kind;
    this.error = inFull(fault);
    if (this.permit.cancelled) return false;
    if (kind === "stall") return this.stalled(fault);
    if (!RETRIED.includes(kind) || ++this.faults > retries) return this.lastResort(fault, kind, this.child.tryPlain);
    const asked = retryAfterOf(fault);
    const step = backoffMs * Math.min(2 ** (this.faults - 1), LONGEST_BACKOFF);
    const delayMs = (asked ?? step / 2) + (Math.random() * step) / 2;
    return this.backOff(this.error, delayMs, () => {
      // With nobody else getting through, the next child in the queue would only meet the same wall.
      if (asked !== undefined || provider.active === 0) provider.closeFor(asked ?? delayMs);
      provider.narrow(kind === "rate");
    });
  }

  /** For a runner that only says how its child ended. True if the child is to start again, after an outage. */
  async endedWith(message: string): Promise<boolean> {
    if (this.reported) return false;
    this.fault = classify({ message });
    this.error = inFull({ message });
    return this.lastResort({ message }, this.fault);
  }

  /** Waits for a provider that another child's fault has closed. */
  standAside(): Promise<void> {
    return this.away({ message: `Waiting for the provider ${this.permit.provider.name}` }, 0);
  }

  /** Words that would stop the run are believed only if a plain request fails too. */
  private async kindOf(fault: Fault): Promise<FaultKind> {
    const { status = 0, retryable, broke } = fault;
    const { tryPlain } = this.child;
    const { model, givenUp } = this.permit;
    const kind = classify(fault);
    const known = givenUp || model.exhaustedAtMs !== undefined || ACCOUNT_STATUSES.includes(status);
    if (known || !tryPlain || RETRIED.includes(kind) || !CERTAIN.includes(kind)) return kind;
    const plain = await this.child.untimed(tryPlain);
    if (plain) return passes(classify(plain)) ? "passing" : kind;
    model.answered();
    // The account may have been put right between the two requests, so the child's own gets one more try.
    return retryable || broke || this.faults === 0 ? "passing" : "request";
  }

  private async stalled(fault: Fault): Promise<boolean> {
    const { idleMs, retries } = this.rules.limits;
    const silent = `The model was silent for ${duration(idleMs)}`;
    // Each time the gate tries one more child, the same one may be crowded out again.
    const counts = !(fault.crowded && this.waits > 0 && ++this.faults <= retries);
    if (counts) this.stalls++;
    if (counts && fault.unheard) this.waits++;
    if (this.stalls <= STALL_RETRIES)
      return this.backOff(silent, 0, () => fault.unheard && this.permit.provider.narrow(true));
    if (await this.lastResort(fault, "stall", this.child.tryPlain)) return true;
    const message = `${silent}, ${count(this.stalls, "time")}. If it needs longer, raise limits.idleMs.`;
    this.child.attempt.abort(failedWith("host-turn-timeout", message));
    return false;
  }

  /** The call fails here, unless it is its model that has given out. */
  private async lastResort(fault: Fault, kind: FaultKind, tryPlain?: TryPlain): Promise<boolean> {
    const { permit, child } = this;
    const { model } = permit;
    const { comebacks, goAheads } = permit.before;
    if (this.isOldNews(goAheads)) return this.sendAgain(fault);
    const failed = {
      callId: child.request.callId,
      kind,
      wording: wordingOf(fault),
      excuse: () => child.attempt.excuse(),
    };
    model.fail(failed);
    if (CERTAIN.includes(kind) || (permit.givenUp && !blamesRequest(kind))) return this.outage(fault);
    // An error's words cannot always tell a bad request from a model that has given out.
    const proof = await child.untimed(() =>
      tryPlain ? this.proofByPlainRequest(failed, tryPlain) : this.proofByOtherCalls(failed, fault),
    );
    if (permit.cancelled) return false;
    if (this.isOldNews(proof ? permit.before.goAheads : goAheads)) return this.sendAgain(fault);
    // A request that was sent before its model came back is made again.
    return proof ? this.outage(proof) : model.comebacks > comebacks;
  }

  /** A refusal of a request that was sent before a person said to go on tells nothing of what they have put right. */
  private isOldNews(goAheads: number): boolean {
    return this.permit.provider.goAheads > goAheads && !this.permit.givenUp;
  }

  private sendAgain(fault: Fault): Promise<boolean> {
    this.faults = this.stalls = this.waits = 0;
    return this.backOff(inFull(fault), 0);
  }

  /** Whether one failure is reason enough for a plain request. */
  private isUrgent(kind: FaultKind): boolean {
    // Where the run would wait for the model or ask a person, knowing now saves this call.
    const canWait = Boolean(this.rules.holds ?? this.rules.waitForQuotaMs);
    // While others get through, a busy provider could turn the plain request away as well.
    if (passes(kind)) return this.permit.provider.active === 1 && (kind === "rate" || canWait);
    return kind === "denied" || (kind === "unknown" && canWait);
  }

  private async proofByPlainRequest({ callId, kind, wording }: Failed, tryPlain: TryPlain): Promise<Fault | undefined> {
    const { model } = this.permit;
    const inARow = model.failed.size;
    if (inARow < (model.patience.get(wording) ?? (this.isUrgent(kind) ? 1 : PATIENCE.first))) return undefined;
    const plain = await tryPlain();
    if (plain) return passes(classify(plain)) && !(passes(kind) && model.failed.has(callId)) ? undefined : plain;
    model.patience.set(wording, Math.min(Math.max(2 * inARow, PATIENCE.first), PATIENCE.most));
    model.answered();
    return undefined;
  }

  private async proofByOtherCalls({ callId, kind, wording }: Failed, fault: Fault): Promise<Fault | undefined> {
    const { permit, child } = this;
    const { model } = permit;
    const prompts = model.prompts.get(wording) ?? new Set<string>();
    model.prompts.set(wording, prompts);
    // If calls that failed before were to count again, a few bad prompts would stop every resume at the same place.
    if (!blamesRequest(kind) && !child.failedBefore) prompts.add(sha256(child.request.prompt));
    if (prompts.size < PROMPTS_REFUSED) return undefined;
    // A refusal comes sooner than an answer, so those still at work are heard first. This child keeps its place meanwhile.
    const unanswered = () => model.failed.has(callId);
    const undecided = () => model.exhaustedAtMs === undefined && model.active > model.waiting.size + 1;
    while (unanswered() && undecided() && !permit.cancelled) await permit.waitIn(model.waiting);
    return unanswered() ? fault : undefined;
  }

  private async backOff(message: string, delayMs: number, meanwhile?: () => void): Promise<boolean> {
    await this.away({ message, retry: ++this.retries, delayMs: Math.round(delayMs) }, delayMs, meanwhile);
    return true;
  }

  /** Gives up its places while it waits, so that other providers are not slowed. */
  private async away(
    why: Pick<Entry<"agent_retry">, "message" | "retry" | "delayMs">,
    delayMs: number,
    meanwhile?: () => void,
  ): Promise<void> {
    const { permit, child } = this;
    const { provider, admission } = permit;
    const { callId } = child.request;
    child.write({ ...why, kind: "agent_retry", callId, provider: provider.name });
    // It queues just before its provider opens again, and so goes first.
    const rested = permit.wait((done) => admission.clock.after(Math.max(0, delayMs - 1), done));
    permit.leave(meanwhile);
    await child.untimed(() => rested.then(() => permit.enter(true)));
    // An aborted child has not got its place back, however long it takes to stop.
    if (!permit.cancelled)
      child.write({ kind: "agent_resume", callId, provider: provider.name, concurrency: provider.limit });
  }

  private async outage(fault: Fault): Promise<boolean> {
    const { provider, model, admission } = this.permit;
    const { clock, budgets } = admission;
    const { holds, waitForQuotaMs = 0, limits, runId } = this.rules;
    const kind = classify(fault);
    const { problem, fix, lasts, ofModel } = OUTAGES[kind] ?? UNEXPLAINED;
    const { routedTo } = fault;
    const named = routedTo?.split("/", 1) ?? provider.name;
    const reason = `the provider ${named} ${problem}${ofModel ? ` ${routedTo ?? model.name}` : ""} (${quote(fault)})`;
    const halt = () => {
      (ofModel ? model : provider).givenUp = true;
      // An error that was plainly about its request stays that call's own, unless the plain request got it too.
      for (const failed of model.onTheWayTo(wordingOf(fault))) {
        if (blamesRequest(failed.kind) && failed.kind !== kind) continue;
        failed.excuse?.();
        failed.excuse = undefined;
      }
      budgets.halt(
        lasts ? "providerAccess" : "providerLimit",
        `The run stopped: ${reason}. ${fix}, then go on with: pi-workflows resume ${runId}`,
      );
    };
    model.exhaustedAtMs ??= clock.elapsedMs;
    const waitedMs = clock.elapsedMs - model.exhaustedAtMs;
    const leftMs = lasts ? 0 : waitForQuotaMs - waitedMs;
    if (budgets.stop || (leftMs <= 0 && !holds)) {
      halt();
      if (budgets.stop) this.child.attempt.abort(budgets.stop.failure);
      return false;
    }
    const { shortest, longest } = QUOTA_PROBE;
    const probeMs = Math.min(Math.max(waitedMs / 2, shortest * limits.backoffMs), longest * limits.backoffMs);
    const delayMs = leftMs > 0 ? Math.min(Math.max(retryAfterOf(fault) ?? 0, probeMs), leftMs) : 0;
    this.faults = this.stalls = this.waits = 0;
    return this.backOff(reason, delayMs, () => {
      // Only the first child to see the outage closes the provider, or asks.
      if (!provider.closed && leftMs > 0) provider.closeFor(delayMs);
      else if (!provider.asking && leftMs <= 0) {
        provider.asking = true;
        void holds?.ask(reason, halt).then((yes) => {
          provider.asking = false;
          if (yes) provider.goAheads++;
        });
      }
      provider.narrow(false);
    });
  }
}
