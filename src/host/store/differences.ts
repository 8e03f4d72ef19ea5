// How the checkout differs from a manifest, whoever made it so and whoever could have seen it.
import { join, resolve } from "node:path";
import { yieldIfDue } from "../../common/async.js";
import { attempted } from "../../common/errors.js";
import { startsAsReport, statOf } from "../../common/files.js";
import { type Blob, descendsFrom, filesBetween, type Status } from "../../common/git-status.js";
import { type Checkout, ignoredBy, type Look, type Snapshot } from "./checkout.js";
import { matchesBlob, withoutMode } from "./file-hashes.js";
import type { StoredManifest } from "./manifest.js";

/** A script or a prompt file that is new may be what the resume is about to run. */
const WORKFLOW_FILE = /\.(workflow\.(m?js|ts)|prompt\.md)$/;

export interface Difference {
  /** Relative to the project where it lies in it. For a `HEAD` that has moved, its repository's folder. */
  name: string;
  how: "deleted" | "changed" | "added" | "lost files" | "moved";
  /** Work that the manifest has is gone: deleted, put back as git has it, or on commits that were left. */
  undoes?: boolean;
}

const howOf = (was: unknown, is: unknown) => (!is ? "deleted" : was ? "changed" : "added");

const isReport = (path: string) => statOf(path)?.isFile() && attempted(() => startsAsReport(path));

/** The files that were clean in one repository, and its `HEAD`. Also gives the files that commits have changed. */
async function inRepository(
  checkout: Checkout,
  { dir, head, branch }: Snapshot["repositories"][number],
  now: Status,
  isKnown: (name: string) => boolean,
): Promise<[Difference[], committed: string[]]> {
  const path = join(checkout.root, dir);
  const between = await filesBetween(path, head, now.head);
  const committed = [...between.keys()].map((file) => dir + file);
  const undoes = branch !== now.branch || (head !== now.head && !(await descendsFrom(path, head, now.head)));
  const found: Difference[] = [];
  for (const [file, [was, is]] of between)
    if (was !== is && !now.dirty.has(file) && !isKnown(dir + file))
      found.push({ name: dir + file, how: howOf(was, is), undoes });
  for (const [file, inHead] of now.dirty) {
    const name = dir + file;
    if (isKnown(name)) continue;
    await yieldIfDue();
    const [was]: Blob[] = between.get(file) ?? [inHead];
    if (await matchesBlob(join(path, file), was ?? null)) continue;
    found.push({ name, how: howOf(was, statOf(join(path, file))), undoes: undoes && between.has(file) });
  }
  const onlyOurs = committed.length > 0 && committed.every((name) => checkout.isExempt(name));
  if (branch !== now.branch || (head !== now.head && !onlyOurs)) found.push({ name: dir, how: "moved", undoes });
  return [found, committed];
}

/** `now` is a look by a `checkout` that began with the manifest. Rejects if git cannot compare their commits. */
export async function differencesFrom(then: StoredManifest, checkout: Checkout, now: Look): Promise<Difference[]> {
  const { snapshot, statuses } = now;
  const known = new Set(then.files.map(([name]) => name));
  const isKnown = (name: string) => known.has(name) || checkout.isExempt(name);
  const found: Difference[] = [];
  const notAsCommitted = new Set([...statuses].flatMap(([dir, { dirty }]) => [...dirty.keys()].map((f) => dir + f)));
  const isIgnored = ignoredBy(statuses);
  if (then.repositories.length > 0 && snapshot.problem === undefined) {
    for (const [name, hash] of snapshot.files)
      if (hash && !isKnown(name) && !notAsCommitted.has(name)) found.push({ name, how: "added" });
    const dirs = new Set(then.repositories.map(({ dir }) => dir));
    for (const dir of statuses.keys()) if (!dirs.has(dir)) found.push({ name: dir.slice(0, -1), how: "added" });
    for (const repository of then.repositories) {
      const status = statuses.get(repository.dir);
      if (!status && repository.dir === "") throw new Error("the project is no longer a git repository");
      const [inIt, committed] = status
        ? await inRepository(checkout, repository, status, isKnown)
        : [[{ name: repository.dir.slice(0, -1), how: "deleted", undoes: true } as const], []];
      for (const difference of inIt) found.push(difference);
      if (!inIt.some(({ undoes }) => undoes)) for (const name of committed) notAsCommitted.add(name);
    }
  }
  for (const part of ["named", "files"] as const) {
    const hashes = new Map(snapshot[part].map(([name, hash]) => [name, then.v === 1 ? withoutMode(hash) : hash]));
    for (const [name, was] of then[part]) {
      const is = hashes.get(name);
      if (is === undefined || is === was) continue;
      const putBack = part === "files" && statuses.size > 0 && !notAsCommitted.has(name) && !isIgnored(name);
      found.push({ name, how: howOf(was, is), undoes: is === null || (then.v > 1 && putBack) });
    }
  }
  const isOurs = ({ name, how }: Difference) =>
    (how === "added" && WORKFLOW_FILE.test(name)) ||
    (name.endsWith(".html") && how !== "deleted" && isReport(resolve(checkout.root, name)));
  const once = new Map(found.map((each) => [`${each.how === "moved"} ${each.name}`, each]));
  return [...once.values()].filter((each) => !isOurs(each));
}
