// Asks for the figures twice a second, for as long as the page can be seen.
import { Diagram } from "./diagram.js";
import { byId } from "./dom.js";
import { drawPlots } from "./plots.js";
import { ask, repeat } from "./requests.js";
import { showOffline, showSummary } from "./summary.js";
import { showTables } from "./tables.js";
import { Viewer } from "./viewer.js";

const PAUSE_BETWEEN_FIGURES_MS = 500;

/** @type {Viewer} */
const viewer = new Viewer((step) => diagram.select(step));
const diagram = new Diagram(byId("diagram"), (step) => viewer.choose(step));

/** @param {string} path */
const askForJson = async (path) => (await ask(path)).json();

repeat(PAUSE_BETWEEN_FIGURES_MS, async () => {
  const answers = await Promise.all([askForJson("status"), askForJson("history")]).catch(() => null);
  if (!answers) return showOffline();
  const [status, history] = answers;
  showSummary(status, history);
  diagram.show(status.steps, status.limit);
  viewer.offer(status.steps);
  drawPlots(history);
  showTables(status);
});
