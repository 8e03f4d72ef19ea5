// The host's view of one script: it turns what the script does into evidence.
import { z } from "zod";
import { DslError } from "../../protocol/errors.js";
import type { Message, Place, SyncCall } from "../../protocol/messages.js";
import type { Ref } from "../../protocol/result.js";
import { artifactName, check, label, text } from "../../protocol/validate.js";
import type { Call, Caller, Site } from "../agents/call.js";
import { Worktrees } from "../agents/worktrees.js";
import { refOf } from "../evidence/artifacts.js";
import type { Evidence } from "../evidence/evidence.js";
import type { Entry, GroupFields } from "../evidence/journal.js";
import type { PromptFiles } from "./prompt-files.js";

interface GroupView {
  fields: GroupFields;
  total: number;
  keys?: string[];
  /** Where it was opened. */
  place: Place;
  startedAt: number;
}

/** A file costs the disk a block and the index a line, however short it is. */
const ARTIFACT_OVERHEAD_BYTES = 8192;
const MAX_WARNINGS = 100;

const publicationSchema = z.object({ name: artifactName, text, stage: label.optional() });

export class Execution implements Caller {
  readonly worktrees: Worktrees;
  private readonly groups = new Map<number | undefined, GroupView>();
  private readonly openGroups = new Set<GroupView>();
  private readonly rounds = new Map<string, number>();
  private readonly busySlots = new Set<string>();
  private readonly warned = new Set<string>();
  private hasPrimary = false;

  constructor(
    readonly evidence: Evidence,
    /** Counts bytes that the script itself makes the host write, and throws past their limit. */
    private readonly spend: (bytes: number) => void,
    readonly prompts: PromptFiles,
  ) {
    this.worktrees = new Worktrees(evidence);
  }

  site({ group, index, phase }: Place): Site {
    const path: string[] = [];
    let keyed = false;
    for (let at: Place = { group, index }, view = this.groups.get(group); view; view = this.groups.get(at.group)) {
      keyed ||= view.keys !== undefined;
      path.unshift(view.keys?.[at.index ?? 0] ?? `#${at.index}`);
      at = view.place;
    }
    return { group: this.groups.get(group)?.fields ?? {}, index, phase, itemPath: keyed ? path : undefined };
  }

  write(place: Place, entry: Entry): void {
    this.spend(this.evidence.write({ phase: place.phase, ...this.groups.get(place.group)?.fields, ...entry }));
  }

  warn(message: string): void {
    if (this.warned.has(message) || this.warned.size >= MAX_WARNINGS) return;
    this.warned.add(message);
    this.evidence.note(`[workflow:warning] ${message}`);
  }

  startGroup({ id, kind, total, title, keys, at }: Message<"groupStart">): void {
    const { group, phase } = at;
    if (this.groups.has(id) || (group !== undefined && !this.groups.has(group)))
      throw new Error("A group is out of order");
    const fields = { groupId: `${kind}-${id}`, groupKind: kind, groupLabel: title ?? `${kind} ${total}` };
    const view = { fields, total, keys, place: at, startedAt: performance.now() };
    const parentGroupId = this.groups.get(group)?.fields.groupId;
    this.groups.set(id, view);
    this.openGroups.add(view);
    this.write({ group: id, phase }, { kind: "group_start", groupTotal: total, groupKeys: keys, parentGroupId });
  }

  endGroup({ id, completed, failed }: Message<"groupEnd">): void {
    const view = this.groups.get(id);
    if (!view || !this.openGroups.delete(view)) return;
    this.write(
      { group: id, phase: view.place.phase },
      {
        kind: "group_end",
        groupTotal: view.total,
        groupCompleted: completed,
        groupFailed: failed,
        status: completed === view.total ? "completed" : "failed",
        durationMs: Math.round(performance.now() - view.startedAt),
      },
    );
  }

  takeSlot(call: Call): void {
    const { slotKey, phase, label } = call.fields;
    if (slotKey === undefined) return;
    if (this.busySlots.has(slotKey)) {
      const message = `Two running calls have the label "${label}". Give each its own, or run them with parallel().`;
      throw new DslError(message, { name: "WorkflowAgentSlotConflictError", phase, label });
    }
    call.round = (this.rounds.get(slotKey) ?? 0) + 1;
    this.rounds.set(slotKey, call.round);
    this.busySlots.add(slotKey);
  }

  freeSlot({ fields: { slotKey } }: Call): void {
    if (slotKey !== undefined) this.busySlots.delete(slotKey);
  }

  publish({ primary, artifact, ...rest }: Extract<SyncCall, { name: "publish" }>): Ref {
    const refuse = (problem: string) => new DslError(`publish${primary ? "Primary" : ""}Artifact(): ${problem}.`);
    const { name, text, stage } = check(publicationSchema, { ...rest, name: artifact }, refuse);
    if (primary && this.hasPrimary) throw refuse("a run has one primary artifact. Use publishArtifact() for the rest");
    this.spend(Buffer.byteLength(text) + ARTIFACT_OVERHEAD_BYTES + 8 * (name.length + (stage?.length ?? 0)));
    this.hasPrimary ||= primary;
    return refOf(this.evidence.artifacts.publish(primary ? "primary" : "published", name, text, stage));
  }
}
