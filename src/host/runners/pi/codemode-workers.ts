// Pi runs two `codemode` scripts at once in a process, and fails one that has waited a minute. Children would fail each other's.
const VARIABLE = "PI_CODEMODE_MAX_WORKERS";
const PIS_OWN = 2;
const userHasChosen = process.env[VARIABLE] !== undefined;
let children = 0;

function count(change: number): void {
  children += change;
  if (userHasChosen) return;
  if (children === 0) delete process.env[VARIABLE];
  else process.env[VARIABLE] = String(PIS_OWN + children);
}

/** Makes room for one more script, until the function that it returns is called. */
export function addCodemodeWorker(): () => void {
  count(1);
  return () => count(-1);
}
