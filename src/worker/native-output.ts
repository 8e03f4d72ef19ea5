// A thread's output normally waits for its event loop, so a script that spins or crashes would lose its last words,
// and one that prints in a loop would fill its heap.
import { writeSync } from "node:fs";
import { codeOf } from "../common/errors.js";

const RETRY_MS = 1;
const never = new Int32Array(new SharedArrayBuffer(4));

function writeAll(fd: number, bytes: Buffer): void {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
      Atomics.wait(never, 0, 0, RETRY_MS);
    }
  }
}

export function unbufferOutput(): void {
  [process.stdout, process.stderr].forEach((stream, n) => {
    stream._writev = (chunks, done) => {
      for (const { chunk, encoding } of chunks) writeAll(n + 1, Buffer.from(chunk, encoding));
      done();
    };
  });
}
