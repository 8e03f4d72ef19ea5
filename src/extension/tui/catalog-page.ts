// The catalog: a tab for each place that workflows come from, and one for the scripts of earlier runs.
import type { Project } from "../../common/files.js";
import { oneLine } from "../../common/text.js";
import { listWorkflows } from "../../host/catalog/listing.js";
import { StoredRun } from "../../host/store/reader.js";
import { listedSummary, matchesQuery, RunFolder } from "../../host/store/runs.js";
import type { Listed } from "../../model/workflow.js";
import { BADGES, describe, indented } from "../../views/catalog.js";
import { listPage, sideways } from "./pages.js";
import { runList } from "./run-pages.js";
import type { Page, Screen } from "./screen.js";
import { snapshotPage, workflowPage } from "./source-page.js";

const TABS = [
  { name: "Project", source: "project", empty: "None yet. Make one with: pi-workflows new NAME" },
  { name: "User", source: "personal", empty: "None yet. Workflows in ~/.locus-pi/workflows/ work in every project." },
  { name: "Package", source: "package", empty: "" },
  { name: "History", source: undefined, empty: "No run yet." },
];

export function catalogPage(screen: Screen, project: Project, query: string): Page {
  const { paint } = screen;
  const history = runList(screen, project.root);
  let contents: (Listed | RunFolder)[][] = [];
  const read = () => {
    history.refresh();
    const workflows = listWorkflows(project, query);
    const ran = (folder: RunFolder) => !query || matchesQuery(listedSummary(folder), query);
    contents = TABS.map(({ source }) =>
      source ? workflows.filter((each) => each.source === source) : history.items().filter(ran),
    );
  };
  read();
  const firstFilled = contents.findIndex((items) => items.length > 0);
  let tab = Math.max(0, firstFilled);
  const turn = (by: number) => {
    tab = (tab + by + TABS.length) % TABS.length;
    page.rewind();
  };
  const label = ({ name }: { name: string }, n: number) =>
    n === tab
      ? paint("accent", `[${name}\u00a0${contents[n]?.length}]`)
      : paint("muted", `${name}\u00a0${contents[n]?.length}`);
  const page = listPage(screen, {
    title: query ? `Workflows: ${query}` : "Workflows",
    head: () => [TABS.map(label).join("  ")],
    items: () => contents[tab] ?? [],
    empty: () => (query ? `Nothing here matches "${oneLine(query, 80)}".` : (TABS[tab]?.empty ?? "")),
    cells(item, width) {
      if (item instanceof RunFolder) return history.cells(item, width).toSpliced(1, 0, paint("dim", "[R]"));
      return [
        indented(item),
        paint("dim", BADGES[item.source]),
        paint(item.problem ? "error" : "muted", describe(item)),
      ];
    },
    open: (item) =>
      screen.push(
        item instanceof RunFolder
          ? snapshotPage(screen, new StoredRun(item))
          : workflowPage(screen, project, item, read),
      ),
    actions: () => sideways("tab", turn),
  });
  return page;
}
