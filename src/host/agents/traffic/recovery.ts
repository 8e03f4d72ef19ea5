// What one child does about a provider's fault: wait and go on in the same session, give up, or stop the run.

import { count, duration, oneLine } from "../../../common/text.js";
import type { CallFailure } from "../../../protocol/result.js";
import { redact } from "../../evidence/error-log.js";
import type { Entry } from "../../evidence/journal.js";
import type { Fault } from "../runner.js";
import type { Shared } from "../shared.js";
import { classify, type FaultKind, retryAfterOf } from "./faults.js";
import type { Ticket } from "./ticket.js";

const STALL_RETRIES = 2;
/** In units of the first back-off. */
const LONGEST_BACKOFF = 60;
const QUOTA_PROBE = { shortest: 15, longest: 300 };
/** This many calls giving up in a row means that the provider is down, not that they were unlucky. */
const ABANDONED_MEANS_DOWN = 3;

const OUTAGES: Partial<Record<FaultKind, { problem: string; fix: string }>> = {
  quota: { problem: "has no quota left", fix: "Wait or top it up" },
  rate: { problem: "keeps refusing requests", fix: "Wait" },
  passing: { problem: "keeps failing", fix: "Wait" },
  key: { problem: "refuses your key", fix: "Log in again" },
  model: { problem: "cannot run the model", fix: "Choose another model" },
};

export class Recovery {
  private retries = 0;
  /** Since the last turn that succeeded. */
  private faults = 0;
  private stalls = 0;

  constructor(
    private readonly ticket: Ticket,
    private readonly shared: Shared,
    private readonly child: {
      write(entry: Entry): void;
      abort(failure: CallFailure): void;
      untimed(wait: Promise<void>): Promise<void>;
    },
  ) {}

  answered(): void {
    this.faults = 0;
    this.ticket.provider.answered();
  }

  /** False where the fault is final. If the child is aborted meanwhile, it must not go on either. */
  async recover(fault: Fault): Promise<boolean> {
    const { ticket, shared } = this;
    const { provider } = ticket;
    const { retries, backoffMs, idleMs } = shared.limits;
    const kind = classify(fault);
    if (kind === "final") return false;
    if (kind === "stall") {
      const silent = `The model was silent for ${duration(idleMs)}`;
      if (++this.stalls <= STALL_RETRIES) return this.backOff(silent, 0);
      const message = `${silent}, ${count(this.stalls, "time")}. If it needs longer, raise limits.idleMs.`;
      this.child.abort({ status: "failed", cause: "host-turn-timeout", message });
      return false;
    }
    // A provider may quote the key that it refused.
    const said = redact(oneLine(fault.message, 400));
    const asked = retryAfterOf(fault);
    if (kind !== "rate" && kind !== "passing") return this.outage(kind, said, asked);
    if (++this.faults > retries) {
      const down = kind === "rate" ? provider.active === 1 : ++provider.abandoned >= ABANDONED_MEANS_DOWN;
      return down && this.outage(kind, said, asked);
    }
    const step = backoffMs * Math.min(2 ** (this.faults - 1), LONGEST_BACKOFF);
    const delayMs = (asked ?? step / 2) + (Math.random() * step) / 2;
    return this.backOff(said, delayMs, () => {
      // With nobody else getting through, the next child in the queue would only meet the same wall.
      if (asked !== undefined || provider.active === 0) provider.closeFor(asked ?? delayMs);
      provider.narrow(kind === "rate");
    });
  }

  /** Waits for a provider that another child's fault has closed. */
  standAside(): Promise<void> {
    return this.away({ message: `Waiting for the provider ${this.ticket.provider.name}` }, 0);
  }

  private async backOff(message: string, delayMs: number, meanwhile?: () => void): Promise<boolean> {
    await this.away({ message, retry: ++this.retries, delayMs: Math.round(delayMs) }, delayMs, meanwhile);
    return true;
  }

  /** Gives up its places while it waits, so that other providers are not slowed. */
  private async away(why: Partial<Entry>, delayMs: number, meanwhile?: () => void): Promise<void> {
    const { ticket, shared, child } = this;
    const { provider } = ticket;
    child.write({ ...why, kind: "agent_retry", provider: provider.name });
    // It queues just before its provider opens again, and so goes first.
    const rested = ticket.wait((done) => shared.clock.after(Math.max(0, delayMs - 1), done));
    ticket.leave(meanwhile);
    await child.untimed(rested.then(() => ticket.enter(true)));
    // An aborted child has not got its place back, however long it takes to stop.
    if (!ticket.cancelled) child.write({ kind: "agent_resume", provider: provider.name, concurrency: provider.limit });
  }

  private async outage(kind: FaultKind, said: string, askedMs: number | undefined): Promise<boolean> {
    const { provider } = this.ticket;
    const { clock, ledger, holds, runner, noOperator, waitForQuotaMs = 0, limits, runId } = this.shared;
    const { problem, fix } = OUTAGES[kind] ?? {};
    const passes = kind !== "key" && kind !== "model";
    const reason = `the provider ${provider.name} ${problem} (${said})`;
    const halt = () => {
      provider.givenUp = true;
      ledger.halt(
        passes ? "providerLimit" : "providerAccess",
        `The run stopped: ${reason}. ${fix}, then go on with: pi-workflows resume ${runId}`,
      );
    };
    provider.exhaustedAtMs ??= clock.elapsedMs;
    const waitedMs = clock.elapsedMs - provider.exhaustedAtMs;
    const leftMs = passes ? waitForQuotaMs - waitedMs : 0;
    if (ledger.stop || (leftMs <= 0 && (noOperator || !runner.operator))) {
      halt();
      if (ledger.stop) this.child.abort(ledger.stop.failure);
      return false;
    }
    const { shortest, longest } = QUOTA_PROBE;
    const probeMs = Math.min(Math.max(waitedMs / 2, shortest * limits.backoffMs), longest * limits.backoffMs);
    const delayMs = leftMs > 0 ? Math.min(Math.max(askedMs ?? 0, probeMs), leftMs) : 0;
    this.faults = 0;
    return this.backOff(reason, delayMs, () => {
      // Whoever finds it first speaks for all.
      if (!provider.closed && leftMs > 0) provider.closeFor(delayMs);
      else if (!provider.asking && leftMs <= 0) {
        provider.asking = true;
        void holds.ask(reason, halt).then(() => {
          provider.asking = false;
        });
      }
      provider.narrow(false);
    });
  }
}
