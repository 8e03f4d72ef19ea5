// A copy of this checkout as a git repository, and users who install from it.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, createReadStream, existsSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { git, initRepository } from "../support/git.js";
import { homeFiles, PACKAGE_ROOT, piEnvironment } from "../support/pi-versions.js";
import { scratch } from "../support/scratch.js";

/** Resolves to the standard output; a failure says all that the command did. */
export async function sh(options, command, ...args) {
  const running = promisify(execFile)(command, args, options);
  running.child.stdin.end();
  return running.then(
    ({ stdout }) => stdout,
    ({ message, stdout }) => Promise.reject(new Error(`${message}\n${stdout}`)),
  );
}

/** Uncommitted changes are included, and nothing that git ignores. */
export function snapshot() {
  const copy = scratch();
  const files = git(PACKAGE_ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0");
  for (const file of files.filter((each) => each && existsSync(join(PACKAGE_ROOT, each))))
    cpSync(join(PACKAGE_ROOT, file), join(copy, file));
  return initRepository(copy);
}

/** Git can clone from plain files. Pi takes only a URL with an owner and a name. */
export async function serve(repository) {
  git(repository, "repack", "-adq");
  git(repository, "update-server-info");
  const server = createServer(({ url }, response) => {
    const file = new URL(url, "http://127.0.0.1").pathname.replace("/owner/host.git", ".git");
    createReadStream(join(repository, file))
      .on("error", () => response.writeHead(404).end())
      .pipe(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/owner/host.git`,
    close: () => server.close().closeAllConnections(),
  };
}

/** All that npm keeps of the real environment: its settings, its cache and its way to the registry. */
const NPM = {
  npm_config_userconfig: join(homedir(), ".npmrc"),
  npm_config_cache: join(homedir(), ".npm"),
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) =>
      /^(npm_config_(userconfig|globalconfig|cache|registry|cafile)|(https?|no)_proxy|node_extra_ca_certs)$/i.test(
        name,
      ),
    ),
  ),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

/** Someone with a home and a project of their own, and `pi` on the PATH. */
export function user(pi, modelUrl, files) {
  const home = scratch(homeFiles(modelUrl));
  return { cwd: scratch(files), env: { ...piEnvironment(pi, home), ...NPM } };
}
