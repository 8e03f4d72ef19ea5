// Commander takes whatever follows an option as its value, so each verb looks at its words first.
import { Command } from "commander";
import { RUN_FLAGS, requireValue, type Spelling } from "../model/flags.js";

export class StrictCommand extends Command {
  override createCommand(name?: string): Command {
    return new StrictCommand(name);
  }

  private spellings(): Spelling[] {
    return this.createHelp()
      .visibleOptions(this)
      .flatMap(({ long, short, flags }) => {
        const value = flags.match(/<(.+)>/)?.[1];
        const missing = RUN_FLAGS.find(({ name }) => name === long)?.missing;
        return [long, short].flatMap((name) => (name ? { name, value, missing } : []));
      });
  }

  /** A listener could not tell `--answer --json` from `--answer=--json`, which is meant. */
  override parseOptions(args: string[]): ReturnType<Command["parseOptions"]> {
    const options = this.spellings();
    for (const [at, word] of args.entries()) {
      if (word === "--") break;
      const option = options.find(({ name }) => name === word);
      const next = args[at + 1];
      // What an empty value means is the option's own affair: `--model ""` is Pi's default.
      if (option && next !== "") requireValue(option, next ?? "", options);
    }
    return super.parseOptions(args);
  }
}
