/**
 * Gathers what is asked for in one turn of the event loop, up to `size`, and hands it to `work` together: a trip to
 * another thread costs more than most single tasks. `work` gives one result for each item.
 */
export function batched<T, R>(size: number, work: (items: T[]) => Promise<R[]> | R[]): (item: T) => Promise<R> {
  let waiting: { item: T; resolve(result: Promise<R>): void }[] = [];
  const send = () => {
    const batch = waiting;
    if (batch.length === 0) return;
    waiting = [];
    const results = (async () => work(batch.map(({ item }) => item)))();
    for (const [n, { resolve }] of batch.entries()) resolve(results.then((all) => all[n] as R));
  };
  return (item) =>
    new Promise((resolve) => {
      if (waiting.push({ item, resolve }) === 1) setImmediate(send);
      if (waiting.length === size) send();
    });
}
