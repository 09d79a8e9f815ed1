// The filtered, sorted track list. Its state is in the URL's query string, which views share.

import { buildQuery, fetchJson, serverEvents } from "./api.js";
import { createSignalSource } from "./concurrency.js";
import { getElement } from "./dom.js";
import { createCsvButton } from "./download.js";
import { formatCount, formatTime } from "./format.js";
import { createTrackRow } from "./track-row.js";
import { createVirtualList, PAGE_SIZE } from "./virtual-list.js";

const TYPING_DELAY_MS = 120;
const MAX_PAGE_SIZE = 1000; // the server's limit
const CSV_COLUMNS = [
  "track",
  "title",
  "artist",
  "album",
  "duration",
  "format",
  "bit_rate",
  "missing",
];

/** Emits "change" when the filter text changes. */
export const filterEvents = new EventTarget();

const createSignal = createSignalSource();
const setListContent = createVirtualList(getElement("tracks"));
let query = {};

export const getFilterText = () => query.q;

export function startCataloguePanel() {
  let typingTimeout;
  getElement("filter").oninput = () => {
    clearTimeout(typingTimeout);
    typingTimeout = setTimeout(writeUrl, TYPING_DELAY_MS);
  };
  getElement("sort").onchange = writeUrl;
  getElement("descending").onclick = ({ target }) => {
    target.ariaPressed = !query.descending;
    writeUrl();
  };
  getElement("catalogue-summary").append(createCsvButton("catalogue", CSV_COLUMNS, fetchAllTracks));
  for (const type of ["revision", "reconnect"]) serverEvents.addEventListener(type, loadTracks);
  addEventListener("popstate", readUrl);
  readUrl();
}

function writeUrl() {
  const { value: sort, selectedIndex } = getElement("sort");
  const search = buildQuery({
    q: getElement("filter").value || undefined,
    sort: selectedIndex ? sort : undefined,
    descending: getElement("descending").ariaPressed === "true" || undefined,
  });
  history.replaceState(null, "", `/${search}${location.hash}`);
  readUrl();
}

async function readUrl() {
  const parameters = new URLSearchParams(location.search);
  const previous = query;
  const select = getElement("sort");
  select.value = parameters.get("sort");
  select.selectedIndex = Math.max(0, select.selectedIndex);
  query = {
    q: parameters.get("q") ?? "",
    sort: select.value,
    descending: parameters.has("descending"),
  };
  if (buildQuery(query) === buildQuery(previous)) return;
  getElement("filter").value = query.q;
  getElement("descending").ariaPressed = query.descending;
  if (query.q !== previous.q) filterEvents.dispatchEvent(new Event("change"));
  getElement("tracks").scrollTo(0, 0);
  await loadTracks();
}

async function loadTracks() {
  const listQuery = { ...query, limit: PAGE_SIZE };
  const signal = createSignal();
  try {
    const firstPage = await fetchJson("tracks", { ...listQuery, signal });
    getElement("track-count").textContent = formatSummary(firstPage.total);
    setListContent(firstPage.total, async (offset, signal) => {
      const page = offset ? await fetchJson("tracks", { ...listQuery, offset, signal }) : firstPage;
      return page.tracks.map((track) =>
        createTrackRow(track, { figures: [formatTime(track.duration)] }),
      );
    });
  } catch (error) {
    if (signal.aborted) return;
    getElement("track-count").textContent = error.message;
    setListContent(0);
  }
}

function formatSummary(trackCount) {
  if (trackCount) return formatCount(trackCount, "track");
  if (query.q.trim()) return `No track matches “${query.q}”.`;
  return "The catalogue is empty. Tracks appear here as “omnipulse add” reads them.";
}

async function fetchAllTracks() {
  const tracks = [];
  const listQuery = { ...query, limit: MAX_PAGE_SIZE };
  for (;;) {
    const page = await fetchJson("tracks", { ...listQuery, offset: tracks.length });
    tracks.push(...page.tracks);
    if (tracks.length >= page.total) return tracks;
  }
}
