import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { runWorkflow, startWorker } from "pi-workflow-host";
import { describe, expect, test, vi } from "vitest";
import { shared } from "../support/enclosure.js";
import { commitAll } from "../support/git.js";
import { fakeRunner, SCRIPT, workflow } from "../support/library.js";
import { PACKAGE_ROOT, PI } from "../support/pi.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { freePort, startValkey } from "../support/valkey.js";

const PASSWORD = "s3cret/p@ss-of-the-team";
const TYPED = encodeURIComponent(PASSWORD);
const RULE = "~pi-workflows:* &pi-workflows:* +@all -@dangerous +info";
const USERS = {
  team: RULE,
  nokeys: RULE.replace("~pi-workflows", "~other"),
  nochannels: RULE.replace("&pi-workflows", "&other"),
  noscripts: `${RULE} -@scripting`,
};

function makeCertificates(cwd) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -config /dev/null";
  const openssl = (words) =>
    execFileSync(join(PACKAGE_ROOT, ".cache/valkey/bin/openssl"), `${request} ${words}`.split(" "), {
      cwd,
      stdio: "pipe",
    });
  openssl("-subj /CN=authority -keyout ca.key -out ca.pem -addext basicConstraints=CA:true");
  openssl(
    "-subj /CN=server -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost",
  );
}

describe.skipIf(NO_VALKEY)(`${PI.name}: a server with TLS and users`, () => {
  shared(
    async () => {
      const [dir, tlsPort] = [scratch(), await freePort()];
      makeCertificates(dir);
      const tls = `--tls-port ${tlsPort} --tls-cert-file tls.pem --tls-key-file tls.key --tls-auth-clients no`;
      const valkey = await startValkey(dir, () => tls.split(" "));
      for (const [user, rule] of Object.entries(USERS))
        valkey.cli("acl", "setuser", user, "on", `>${PASSWORD}`, ...rule.split(" "));
      valkey.cli("config", "set", "requirepass", "root");
      const asRoot = (...words) => valkey.cli("--no-auth-warning", "-a", "root", ...words);
      const address = `rediss://team:${TYPED}@localhost:${tlsPort}`;
      const body = `const inTree = { workspaceHandle: await dsl.workspace("w", "HEAD") };
        await dsl.sh(inTree)\`head -c 300000 /dev/urandom > big\`;
        return agent("go", inTree);`;
      const env = { PI_WORKFLOWS_REMOTE: address, NODE_EXTRA_CA_CERTS: join(dir, "ca.pem") };
      const project = await remoteProject({ valkey, files: { [SCRIPT]: workflow(body) }, env });
      async function refusalAt(typed) {
        vi.stubEnv("PI_WORKFLOWS_REMOTE", typed);
        const error = await runWorkflow({ cwd: project.cwd, target: SCRIPT, remote: QUEUE, trust: true }).catch(
          (each) => each,
        );
        expect(error.code).toBe("remote_unavailable");
        expect(error.message).not.toMatch(/s3cret|1234/);
        return error.message;
      }
      return { project, valkey, tlsPort, asRoot, refusalAt, plain: `127.0.0.1:${valkey.port}` };
    },
    async ({ project, valkey }) => {
      vi.unstubAllEnvs();
      await project.close();
      await valkey.kill();
    },
  );

  test("a user who is held to our keys and channels is refused nothing, and leaves no key", async ({
    project,
    asRoot,
  }) => {
    const worker = await project.worker("one");
    const { stdout, stderr } = await project.cli(["run", SCRIPT, "--remote", QUEUE, "--trust"]);
    expect(stdout, stderr).toBe("re: go\n");
    worker.child.kill("SIGTERM");
    expect(stderr + (await worker.exited).stderr).not.toContain("s3cret");
    expect([asRoot("acl", "log"), asRoot("keys", "*")]).toEqual(["", ""]);
  });

  test.for(["off", QUEUE])(
    "with --remote %s, no process above a step shows the address",
    async (queue, { project }) => {
      const worker = await project.worker("one");
      writeFiles(project.cwd, {
        "look.sh": `for ((pid = $$; pid != ${process.pid}; pid = $(ps -o ppid= -p $pid))); do
        tr '\\0' '\\n' < /proc/$pid/environ | grep -o '^PI_OFFLINE\\|^PI_WORKFLOWS_REMOTE'
      done`,
        "look.mjs": workflow(`const inTree = { workspaceHandle: await dsl.workspace("w", "HEAD") };
        return (await dsl.sh(inTree)\`bash look.sh\`).stdout;`),
      });
      commitAll(project.cwd);
      const { stdout, stderr } = await project.cli(["run", "look.mjs", "--remote", queue, "--trust"]);
      worker.child.kill("SIGTERM");
      await worker.exited;
      // The step's shell, Pi and the CLI.
      expect(stdout, stderr).toMatch(/^(PI_OFFLINE\s+){3,}$/);
    },
  );

  test("a password that a step finds elsewhere on a worker does not leave it", async ({ project }) => {
    const worker = await project.worker("one", { home: { ".profile": `${TYPED} ${PASSWORD}` } });
    const body = `const sh = dsl.sh({ workspaceHandle: await dsl.workspace("w", "HEAD") });
      return [(await sh\`cat ~/.profile\`).stdout, await sh\`cp ~/.profile found\`.catch(({ message }) => message)];`;
    writeFiles(project.cwd, { "find.mjs": workflow(body) });
    const { stdout } = await project.cli(["run", "find.mjs", "--remote", QUEUE, "--trust"]);
    worker.child.kill("SIGTERM");
    await worker.exited;
    expect(JSON.parse(stdout)).toEqual([
      "[redacted] [redacted]",
      expect.stringContaining("found has one of the worker's"),
    ]);
  });

  test("each fault of an address is named, without its password", async ({ refusalAt, plain, tlsPort }) => {
    const rows = [
      ["", "Set PI_WORKFLOWS_REMOTE"],
      [`http://team:${TYPED}@${plain}`, "Set PI_WORKFLOWS_REMOTE"],
      [`redis://localhost:1234/s3cret@${plain}`, "%2F"],
      [`redis://team:s3cret%@${plain}`, "%25"],
      [`redis://team:${TYPED}@127.0.0.1:${await freePort()}`, "cannot be reached"],
      [`redis://team:s3cret@${plain}`, "refuses the user or the password"],
      [`redis://${plain}`, "refuses the user or the password"],
      [`rediss://team:${TYPED}@localhost:${tlsPort}`, "NODE_EXTRA_CA_CERTS"],
      [`redis://team:${TYPED}@localhost:${tlsPort}`, "rediss:// for TLS"],
      [`rediss://team:${TYPED}@${plain}`, "rediss:// for TLS"],
      [`redis://team:${TYPED}@${plain}/99`, "database"],
      ...["nokeys", "nochannels", "noscripts"].map((user) => [`redis://${user}:${TYPED}@${plain}`, RULE]),
      [` REDIS://team:${TYPED}@${plain}/0\r\n`, `No worker serves the queue "${QUEUE}"`],
    ];
    for (const [address, named] of rows) expect.soft(await refusalAt(address), address).toContain(named);
  });

  test("a worker in another database is named, since it would never see a step", async ({ refusalAt, plain }) => {
    vi.stubEnv("PI_WORKFLOWS_REMOTE", `redis://team:${TYPED}@${plain}/3`);
    const worker = await startWorker({ queue: QUEUE, name: "astray", runner: fakeRunner() });
    const refusal = await refusalAt(`redis://team:${TYPED}@${plain}`);
    await worker.stop();
    expect(refusal).toMatch(/astray uses the server's database 3[\s\S]*--remote off/);
  });

  test("a worker with a wrong password says so, and ends", async ({ project, plain }) => {
    const env = { ...project.env, PI_WORKFLOWS_REMOTE: `redis://team:s3cret@${plain}` };
    const { code, stderr } = await project.cli(["worker", "--queue", QUEUE], { env });
    expect([code === 0, stderr]).toEqual([false, expect.stringContaining("refuses the user or the password")]);
    expect(stderr).not.toContain("s3cret");
  });
});
