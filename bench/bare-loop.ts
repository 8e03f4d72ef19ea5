// The least that a Pi extension can do to run children: shared resources, no gates, no evidence.
import * as sdk from "@mariozechner/pi-coding-agent";

export default (pi) =>
  pi.registerCommand("bare", {
    async handler(args, ctx) {
      const [calls, width] = args.split(" ").map(Number);
      const { cwd, model, modelRegistry } = ctx;
      const agentDir = sdk.getAgentDir();
      const models = modelRegistry.runtime
        ? { modelRuntime: modelRegistry.runtime }
        : { modelRegistry, authStorage: modelRegistry.authStorage };
      const settingsManager = sdk.SettingsManager.create(cwd, agentDir);
      const shared = { cwd, agentDir, settingsManager };
      const resources = new sdk.DefaultResourceLoader({
        ...shared,
        noExtensions: true,
        noPromptTemplates: true,
        noThemes: true,
      });
      await resources.reload();
      let next = 0;
      const lane = async () => {
        while (next < calls) {
          const prompt = `CHILD ${next++}: say ok`;
          const none = { extensions: [], errors: [], runtime: sdk.createExtensionRuntime() };
          const resourceLoader = Object.create(resources, { getExtensions: { value: () => none } });
          const sessionManager = sdk.SessionManager.inMemory(cwd);
          const { session } = await sdk.createAgentSession({
            ...shared,
            ...models,
            model,
            resourceLoader,
            sessionManager,
          });
          await session.prompt(prompt, { expandPromptTemplates: false });
          if (!session.getLastAssistantText()) process.exitCode = 1;
          session.dispose();
        }
      };
      await Promise.all(Array.from({ length: width }, lane));
      ctx.ui.notify("The bare loop has completed.");
    },
  });
