import { Refusal } from "../../common/errors.js";
import { check, positiveInt } from "../../common/validate.js";
import type { Agents } from "../agents/agents.js";
import type { Traffic } from "../agents/traffic/traffic.js";

/** Steers a run from outside. Once the run is ending, nothing here has any effect. */
export interface Controls {
  /** Children stop before their next turn. Call timeouts, the run's clock and the script's timers stand still. */
  pause(): void;
  goOn(): void;
  setConcurrency(concurrency: number): void;
  /** Aborts a call's child and starts a new one. False if the call is not running. */
  retry(callId: string): boolean;
  /** Fails a call that is queued or running, and counts it as lost. False if it has ended. */
  skip(callId: string): boolean;
}

const BY_HAND = "by hand";

export function controlsOf(traffic: Traffic, agents: Agents, isLive: () => boolean): Controls {
  return {
    pause: () => void (isLive() && traffic.setPaused(BY_HAND, true)),
    goOn: () => void (isLive() && traffic.setPaused(BY_HAND, false)),
    setConcurrency(given) {
      const concurrency = check(
        positiveInt,
        given,
        (problem) => new Refusal("invalid_request", `The concurrency ${problem}.`),
      );
      if (isLive()) traffic.setConcurrency(concurrency);
    },
    retry: (callId) => agents.intervene(callId, "retry"),
    skip: (callId) => agents.intervene(callId, "skip"),
  };
}
