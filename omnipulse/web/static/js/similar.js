// The tracks that sound most like a file or like another track.

import { fetchJson } from "./api.js";
import { createTrackSource } from "./audio-sources.js";
import { createCard, createElement, createNotice, setChildren } from "./dom.js";
import { createCsvButton } from "./download.js";
import { getTitle } from "./format.js";
import { createPlayButton } from "./player-controls.js";
import { createReloadingContainer } from "./reloading-container.js";
import { observeTrack } from "./track-observer.js";
import { createTrackRow } from "./track-row.js";

const NEIGHBOUR_COUNT = 12;
const CSV_COLUMNS = ["track", "title", "artist", "distance"];

export function createSimilarToFileCard(name, loadFile, signal) {
  const fetchRanking = async () =>
    fetchJson("rank", { file: await loadFile(), top: NEIGHBOUR_COUNT, signal });
  return createSimilarCard(createElement("bdi", name), fetchRanking, signal);
}

/** `onNeighbours` receives each ranking's matches. */
export function createSimilarToTrackCard(id, signal, onNeighbours = () => {}) {
  const nameElement = createElement("span.query", "…");
  async function fetchRanking() {
    const path = `tracks/${encodeURIComponent(id)}`;
    const [track, ranking] = await Promise.all([
      fetchJson(path, { signal }),
      fetchJson(`${path}/rank`, { top: NEIGHBOUR_COUNT, signal }),
    ]);
    observeTrack(nameElement, track, (current) => {
      const button = createPlayButton(createTrackSource(current));
      setChildren(nameElement, createElement("bdi", getTitle(current)), button);
    });
    onNeighbours(ranking.matches);
    return ranking;
  }
  return createSimilarCard(nameElement, fetchRanking, signal);
}

function createSimilarCard(nameElement, fetchRanking, signal) {
  let matches = [];
  const csvButton = createCsvButton("similar", CSV_COLUMNS, () => matches);
  csvButton.hidden = true;
  async function loadContent() {
    ({ matches } = await fetchRanking());
    csvButton.hidden = !matches.length;
    if (!matches.length) return createNotice("empty", "The catalogue has no other tracks.");
    const rows = matches.map((match) =>
      createTrackRow(match, { figures: [match.distance.toFixed(3)] }),
    );
    return [
      createElement("p.note", "By distance, nearest first. Select a name to search from it."),
      createElement("ol.rows", rows),
    ];
  }
  const content = createReloadingContainer("Searching…", loadContent, signal);
  return Object.assign(createCard(["Sounds like ", nameElement], csvButton, content), {
    id: "similar",
  });
}
