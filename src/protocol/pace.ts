const SLICE_MS = 8;

let sliceStart: number | undefined;
let nextSlice: Promise<void> | undefined;

function overdue(): Promise<void> | undefined {
  if (sliceStart === undefined) {
    sliceStart = performance.now();
    nextSlice = new Promise((resolve) =>
      setImmediate(() => {
        sliceStart = undefined;
        resolve();
      }),
    );
  }
  return performance.now() - sliceStart < SLICE_MS ? undefined : nextSlice;
}

/** Lets Pi draw and read input during a long chain of promises: waits once this turn of the event loop is long. */
export async function breathe(): Promise<void> {
  for (let wait = overdue(); wait; wait = overdue()) await wait;
}
