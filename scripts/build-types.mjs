// Writes dist/types: the library's declarations, and only those that they lead to. `npm run lint` does the checking.
import { dirname, resolve } from "node:path";
import ts from "typescript";

const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
const wanted = new Set([resolve("src/library.ts")]);
const program = ts.createProgram([...wanted], {
  ...options,
  noEmit: false,
  noCheck: true,
  declaration: true,
  emitDeclarationOnly: true,
  outDir: "dist/types",
});

for (const source of wanted) {
  const { diagnostics } = program.emit(program.getSourceFile(source), (path, text) => {
    ts.sys.writeFile(path, text);
    for (const { fileName } of ts.preProcessFile(text).importedFiles)
      if (fileName.startsWith(".")) wanted.add(resolve(dirname(source), fileName.replace(/\.js$/, ".ts")));
  });
  if (diagnostics.length > 0) throw new Error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost(options)));
}
