// The hits of a find query, as a list with feedback buttons and as blocks on the timeline.

import { ConnectionError, fetchJson, serverEvents } from "../api.js";
import { createSignalSource } from "../concurrency.js";
import {
  createCard,
  createElement,
  createNotice,
  setChildren,
  setCssVariables,
  setNotice,
} from "../dom.js";
import { createCsvButton, createLabelsButton } from "../download.js";
import { formatInterval } from "../format.js";
import { createPlayButton } from "../player-controls.js";
import { playSource } from "../player.js";
import { createRegion } from "../timeline.js";
import { createFigures } from "../track-row.js";
import { getMark, hasExamples, toggleMark } from "./query.js";

const HIT_COUNTS = [10, 25, 100, 500];
const CSV_COLUMNS = ["track", "start", "end", "distance"];
const MARKS = [
  { mark: "example", label: "Right", state: "found" },
  { mark: "negative", label: "Wrong", state: "error" },
];

/** Return the card, and a function that shows a query's hits. `onChange` receives a new query. */
export function createHitsCard({ source, segments, selector, onChange }, signal) {
  const createRequestSignal = createSignalSource(signal);
  const notice = createNotice("busy");
  const list = createElement("ol.rows", { id: "hits" });
  const countSelect = createElement(
    "select.small",
    { ariaLabel: "Number of hits", onchange: () => onChange({ ...query, top: countSelect.value }) },
    HIT_COUNTS.map((count) => new Option(`Top ${count}`, count)),
  );
  const baseName = `${source.title.replace(/\.\w+$/, "")}-hits`;
  const getLabels = () =>
    hits.map(({ start, end, distance }, index) => [
      start,
      end,
      `${index + 1}: ${distance.toFixed(3)}`,
    ]);
  const card = createCard(
    "Similar moments",
    [
      countSelect,
      createCsvButton(baseName, CSV_COLUMNS, () => hits),
      createLabelsButton(baseName, getLabels),
    ],
    createElement("p.note", "Nearest first. Mark hits right or wrong to refine the search."),
    notice,
    list,
  );
  let hits = [];
  let query;

  function createHitRow(hit, index) {
    const interval = formatInterval(hit.start, hit.end);
    const playButton = createPlayButton({ ...source, start: hit.start, end: hit.end });
    playButton.addEventListener("click", () => selector.revealTime(hit.start));
    const markButtons = MARKS.map(({ mark, label, state }) => {
      const button = createElement("button.small.mark", label);
      button.ariaPressed = getMark(query, hit) === mark;
      button.onclick = () => onChange(toggleMark(query, hit, mark));
      button.dataset.state = state;
      return button;
    });
    const name = createElement(
      "span.name.title",
      createElement("span.rank", `${index + 1}. `),
      interval,
    );
    return createElement(
      "li.row",
      playButton,
      name,
      createFigures([hit.distance.toFixed(3)]),
      markButtons,
    );
  }

  function createHitBlock({ start, end, distance }, index) {
    const title = `${index + 1}. ${formatInterval(start, end)}`;
    const onclick = () => playSource({ ...source, start, end });
    const block = createRegion(
      "div.block",
      start,
      end,
      { title, onclick },
      createElement("span", String(index + 1)),
    );
    return setCssVariables(block, { strength: 1 - distance / (hits.at(-1).distance || 1) });
  }

  /** Replace the rows, and keep the keyboard focus at the same position in the list. */
  function renderHits() {
    const focusIndex = [...list.querySelectorAll("button")].indexOf(document.activeElement);
    setChildren(list, hits.map(createHitRow));
    setChildren(selector.hitLane, hits.map(createHitBlock));
    list.querySelectorAll("button")[focusIndex]?.focus({ preventScroll: true });
  }

  async function showHits(newQuery) {
    const signal = createRequestSignal();
    // The rows stay during a refinement, so that several can be marked in succession.
    const isRefinement = ["example", "track"].some((key) =>
      query?.[key].some((value) => newQuery[key].includes(value)),
    );
    query = newQuery;
    if (!isRefinement) hits = [];
    countSelect.value = query.top;
    card.hidden = !hasExamples(query);
    renderHits();
    if (card.hidden) return;
    list.ariaBusy = true;
    setNotice(notice, "busy", !hits.length && "Searching…");
    try {
      const response = await fetchJson("find", { ...query, file: segments, signal });
      hits = response.hits.filter((hit) => getMark(query, hit) !== "negative");
      setNotice(notice, "empty", !hits.length && "Nothing in the recording sounds like this.");
    } catch (error) {
      if (signal.aborted) return;
      hits = [];
      setNotice(notice, "error", error.message);
      if (error instanceof ConnectionError) {
        serverEvents.addEventListener("reconnect", () => showHits(query), { signal });
      }
    }
    list.ariaBusy = false;
    renderHits();
  }
  return { card, showHits };
}
