// readFile(): the text of one file.
import { readFile, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { attempted } from "../../../common/errors.js";
import { decodeContent, displayPath, statOf } from "../../../common/files.js";
import { count, fieldsOf, oneLine } from "../../../common/text.js";
import { filledText } from "../../../common/validate.js";
import { fileOptionsSchema } from "../../../model/commands.js";
import { confined } from "../folders.js";
import type { Kind } from "../kind.js";
import { readingKind } from "./reading.js";

/** The text goes into the record and the script's memory. */
const MAX_FILE_BYTES = 2 ** 24;

const reading = readingKind(
  "readFile",
  fileOptionsSchema.extend({ path: filledText }),
  ({ path }) => path,
  ({ path }, { place, saw, gated }) => {
    const locate = (named: string) => {
      saw({ reads: [displayPath(place.root, resolve(place.cwd, named))] });
      return confined(place, named, "file", "readFile");
    };
    // The gates get the real path, so that a link cannot hide a file from them.
    return gated("read", { path: locate(path) }, async (allowed) => {
      const real = locate(String(allowed.path));
      const refuse = (problem: string) => new Error(`"${oneLine(path, 200)}" ${problem}.`);
      const { size } = await stat(real);
      if (size > MAX_FILE_BYTES)
        throw refuse(
          `has ${count(size, "byte")}, over the limit of ${count(MAX_FILE_BYTES, "byte")}. Use sh to get a part of it`,
        );
      const bytes = await readFile(real);
      const text = bytes.includes(0) ? undefined : attempted(() => decodeContent(bytes));
      if (text === undefined) throw refuse("is not UTF-8 text. Use sh to convert it, as with iconv");
      return text;
    });
  },
);

export const readFileKind: Kind = {
  ...reading,
  // Any other file may hold the edits of later steps, which are kept too.
  isOutdated({ script, args }) {
    const { path, workspaceHandle } = fieldsOf(args);
    const changedAt = !workspaceHandle && statOf(resolve(script.launch.project.cwd, String(path)), true)?.ctimeMs;
    return !!changedAt && changedAt > (script.parent?.script ?? script).evidence.state.startedAt;
  },
};
