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

/** Runs `step` in a turn of the event loop that is not yet long, so that Pi can draw and read input between steps. */
export async function paced<T>(step: () => T): Promise<T> {
  for (let wait = overdue(); wait; wait = overdue()) await wait;
  return step();
}

/** For a long chain of promises. Many chains can pass here together; `paced` lets one at a time through. */
export function breathe(): Promise<void> {
  return paced(() => {});
}
