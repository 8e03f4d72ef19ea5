// The least that a call's evidence can cost: its three files and two folders. Takes the arguments of engine-process.mjs.
import { mkdirSync, writeFileSync } from "node:fs";
import { scratch } from "../test/support/scratch.js";
import { ANSWER } from "./support.mjs";

function time(calls) {
  const dir = scratch();
  for (const kind of ["answers", "transcripts", "results"]) mkdirSync(`${dir}/${kind}`);
  const started = performance.now();
  for (let n = 0; n < calls; n++) {
    writeFileSync(`${dir}/answers/${n}`, ANSWER);
    for (const kind of ["transcripts", "results"]) {
      mkdirSync(`${dir}/${kind}/${n}`);
      writeFileSync(`${dir}/${kind}/${n}/file`, ANSWER);
    }
  }
  return performance.now() - started;
}

const [, calls, warmUp] = process.argv.slice(2);
time(Number(warmUp));
console.log(JSON.stringify(time(Number(calls))));
