// The Map view. Its URL parameters are `track`, the selected sound, and `layout=list`.

import { fetchJson, serverEvents } from "../api.js";
import { filterEvents, getFilterText } from "../catalogue-panel.js";
import { createSignalSource } from "../concurrency.js";
import { createCard, createElement, createNotice, setChildren, setNotice } from "../dom.js";
import { createCsvButton } from "../download.js";
import { formatCount } from "../format.js";
import { createReloadingContainer } from "../reloading-container.js";
import { navigateTo } from "../router.js";
import { createSimilarToTrackCard } from "../similar.js";
import { MapCanvas } from "./canvas.js";
import { collectGroups, createGroupList } from "./groups.js";

const CSV_COLUMNS = ["track", "title", "artist", "group", "is_medoid", "x", "y"];
const BUSY_TEXT = "Grouping the sounds… A large catalogue can take a few minutes.";

export function createMapView(_, signal) {
  const createFilterSignal = createSignalSource(signal);
  const createSelectionSignal = createSignalSource(signal);
  let pointsById = new Map();
  let groups = [];
  let matchingIds = null;
  let neighbourIds = [];
  let route = {};

  const selectTrack = ({ id }) => navigateTo("map", { ...route, track: id });
  const autoplay = createElement("input", { type: "checkbox", checked: true });
  const canvas = new MapCanvas(
    { onSelect: selectTrack, isAutoplayEnabled: () => autoplay.checked },
    signal,
  );
  const summary = createElement("p.note", { id: "map-summary", role: "status" });
  const help = createElement(
    "p.note",
    "Hover to listen, click to search, scroll to zoom. Or use the arrow keys and Enter.",
  );
  const warningNotice = createNotice("partial");
  const listContainer = createElement("div");
  const similarContainer = createElement("div.stack");
  const layoutButton = createElement(
    "button.small",
    { onclick: () => navigateTo("map", { ...route, layout: route.layout ? undefined : "list" }) },
    "List",
  );
  const csvButton = createCsvButton("map", CSV_COLUMNS, () =>
    [...pointsById.values()].filter(({ id }) => matchingIds?.has(id) ?? true),
  );
  const controls = [
    createElement("label.note", autoplay, "Play on hover"),
    layoutButton,
    csvButton,
  ];
  const card = createCard(
    "Map",
    controls,
    summary,
    warningNotice,
    canvas.element,
    listContainer,
    help,
  );

  function renderGroups() {
    const matchCount =
      matchingIds && ` ${matchingIds.size.toLocaleString("en")} highlighted by the filter.`;
    summary.textContent = `${formatCount(pointsById.size, "sound")} in ${formatCount(groups.length, "group")}.${matchCount ?? ""}`;
    setChildren(listContainer, route.layout && createGroupList(groups, matchingIds));
  }

  function renderSelection() {
    const neighbours = neighbourIds.map((id) => pointsById.get(id)).filter(Boolean);
    canvas.updateScene({ selectedPoint: pointsById.get(Number(route.track)), neighbours });
  }

  async function applyFilter() {
    const q = getFilterText().trim();
    const options = { q, signal: createFilterSignal() };
    try {
      matchingIds = q ? new Set((await fetchJson("map/matches", options)).ids) : null;
    } catch {
      return; // The request was superseded, or the status poll reports the failure.
    }
    canvas.updateScene({ matchingIds });
    renderGroups();
  }

  async function loadMap() {
    const { tracks, warnings } = await fetchJson("map", { signal });
    if (!tracks.length) return createNotice("empty", "The catalogue is empty, so it has no map.");
    setNotice(warningNotice, "partial", ...warnings);
    pointsById = new Map(tracks.map((point) => [point.id, point]));
    groups = collectGroups(tracks);
    canvas.updateScene({ groups });
    renderSelection();
    await applyFilter();
    return card;
  }

  function applyParameters(parameters) {
    const previous = route;
    route = { track: parameters.get("track"), layout: parameters.get("layout") };
    layoutButton.ariaPressed = canvas.element.hidden = help.hidden = Boolean(route.layout);
    if (route.layout !== previous.layout) renderGroups();
    if (route.track === previous.track) return;
    const showNeighbours = (matches) => {
      neighbourIds = matches.map(({ id }) => id);
      renderSelection();
    };
    const selectionSignal = createSelectionSignal();
    showNeighbours([]);
    setChildren(
      similarContainer,
      route.track && createSimilarToTrackCard(route.track, selectionSignal, showNeighbours),
    );
  }

  filterEvents.addEventListener("change", applyFilter, { signal });
  serverEvents.addEventListener("reconnect", applyFilter, { signal });
  const mapContainer = createReloadingContainer(BUSY_TEXT, loadMap, signal);
  const content = createElement("div.stack.map-layout", mapContainer, similarContainer);
  return { content, applyParameters, selectTrack };
}
