// Start the page: connect to the server, then show the catalogue and the view that the URL names.

import { startCataloguePanel } from "./catalogue-panel.js";
import { createDuplicatesView } from "./duplicates/view.js";
import { listenForDrops } from "./file-input.js";
import { createFindView } from "./find/view.js";
import { createMapView } from "./map/view.js";
import { currentView, startRouter } from "./router.js";
import { createSearchView, createSimilarView, searchFiles } from "./search/view.js";
import { startPolling } from "./status.js";

/** Make a double-click one action. Its second click would land on whatever the first one showed. */
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || event.target.closest("[data-repeatable], input, label")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreRepeatedClick, { capture: true });
const connection = startPolling();
listenForDrops(async (files) => {
  await connection;
  (currentView.openFiles ?? searchFiles)(files);
});
await connection;
startCataloguePanel();
startRouter(
  new Map([
    ["search", createSearchView],
    ["similar", createSimilarView],
    ["map", createMapView],
    ["find", createFindView],
    ["duplicates", createDuplicatesView],
  ]),
);
