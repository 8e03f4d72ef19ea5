// Ends the threads that are kept warm, once nothing has needed one for a moment. A live thread would hang Pi's exit.

/** A run that follows at once finds the threads warm, which saves most of what a small run costs. */
const LINGER_MS = 250;

const closers: (() => void)[] = [];
let users = 0;
let lingering: NodeJS.Timeout | undefined;

export function whenIdle(close: () => void): void {
  closers.push(close);
}

/** Keeps every thread until the function that it returns is called. */
export function keepThreads(): () => void {
  users++;
  clearTimeout(lingering);
  return () => {
    if (--users === 0) lingering = setTimeout(closeThreads, LINGER_MS).unref();
  };
}

function closeThreads(): void {
  for (const close of closers) close();
}
