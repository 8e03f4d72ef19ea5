import { open } from "node:fs/promises";
import { StringDecoder } from "node:string_decoder";
import { assertReal } from "./disk.js";

const CHUNK_BYTES = 262_144;

/** Reads a growing file a slice at a time. A last line without its newline is torn or unfinished, and is held back. */
export class Tail {
  private position = 0;
  private partial = "";
  private readonly decoder = new StringDecoder();

  constructor(private readonly path: string) {}

  /** The whole lines written since the last read. */
  async *read(): AsyncGenerator<string[]> {
    const file = await open(assertReal(this.path));
    try {
      const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
      for (;;) {
        const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, this.position);
        if (bytesRead === 0) return;
        this.position += bytesRead;
        const lines = this.decoder.write(buffer.subarray(0, bytesRead)).split("\n");
        lines[0] = this.partial + lines[0];
        this.partial = lines.pop() ?? "";
        if (lines.length > 0) yield lines;
      }
    } finally {
      await file.close();
    }
  }
}
