// The Search view: the file and microphone inputs, above recent searches or one search's results.

import { createElement, createNotice, setChildren } from "../dom.js";
import { createFileButton, MAX_FILE_COUNT } from "../file-input.js";
import { formatCount, formatLimit } from "../format.js";
import { pausePlayback } from "../player.js";
import { createRecentCard } from "../recent.js";
import { buildHref, navigateTo } from "../router.js";
import { createSimilarToTrackCard } from "../similar.js";
import { status } from "../status.js";
import { loadRecord } from "../storage.js";
import { MAX_DURATION_S, recordClip } from "./microphone.js";
import { createBatchResults, createItemResults } from "./results.js";
import { resumeSearch, startSearch } from "./runner.js";

const METER_FLOOR_DB = -60;
const INPUT_ERRORS = {
  empty: "The directory contains no files.",
  excess: `Drop at most ${formatCount(MAX_FILE_COUNT, "file")} at a time. “omnipulse identify” has no limit.`,
};

const SHORTCUTS = [
  ["map", "Explore the map", "Hear the whole catalogue, arranged by how it sounds."],
  ["find", "Find in a recording", "Select one sound, and get every moment like it."],
  ["duplicates", "Review duplicates", "Compare copies, and see which file to keep."],
];

export function searchFiles(files) {
  if (!files.length) navigateTo("search", { error: "empty" });
  else if (files.length > MAX_FILE_COUNT) navigateTo("search", { error: "excess" });
  else navigateTo(`search/${startSearch(files).id}`);
}

export async function createSearchView([id, itemIndex], signal) {
  if (id) return createLayout(await createResults(id, itemIndex, signal), signal);
  const errorContainer = createElement("div.stack");
  const view = createLayout(
    [errorContainer, createShortcuts(), await createRecentCard("search")],
    signal,
  );
  view.content[0].classList.add("large");
  view.applyParameters = (parameters) => {
    const error = parameters.get("error");
    setChildren(
      errorContainer,
      Object.hasOwn(INPUT_ERRORS, error) && createNotice("error", INPUT_ERRORS[error]),
    );
  };
  return view;
}

export const createSimilarView = ([id], signal) =>
  createLayout([createSimilarToTrackCard(id, signal)], signal);

async function createResults(id, itemIndex, signal) {
  try {
    const search = await loadRecord(id, "search");
    resumeSearch(search);
    const item = search.items[search.items.length === 1 ? 0 : Number(itemIndex)];
    return item
      ? createItemResults(search, item.index, signal)
      : createBatchResults(search, signal);
  } catch (error) {
    return [createNotice("error", error.message)];
  }
}

function createShortcuts() {
  const links = SHORTCUTS.map(([path, title, text]) =>
    createElement(
      "a.card",
      { href: buildHref(path) },
      createElement("strong", title),
      createElement("span.note", text),
    ),
  );
  return createElement("div.shortcuts", links);
}

function createLayout(results, signal) {
  const resultsContainer = createElement("div.stack", results);
  const dropZone = createElement(
    "section.drop-zone",
    { ariaLabel: "Search" },
    createElement(
      "p",
      createElement("strong", "Drop clips to identify them and find similar sounds."),
      createElement("span.continuation", "A long recording gets a timeline of what it plays."),
    ),
    createElement(
      "div.buttons",
      createFileButton(
        "button.primary",
        "Choose files",
        { id: "file", multiple: true },
        searchFiles,
      ),
      createRecordButton(resultsContainer, signal),
    ),
    createElement(
      "p.note",
      `Audio or video files, or a directory. Up to ${formatLimit(status.recording)} each.`,
    ),
  );
  return { content: [dropZone, resultsContainer] };
}

function createRecordButton(resultsContainer, signal) {
  const button = createElement("button", { id: "record", ariaPressed: false }, "Record");
  let controller = null;
  button.onclick = async () => {
    if (controller) return controller.abort();
    controller = new AbortController();
    Object.assign(button, { textContent: "Stop recording", ariaPressed: true });
    pausePlayback();
    try {
      const file = await recordWithMeter(
        resultsContainer,
        AbortSignal.any([controller.signal, signal]),
      );
      if (!signal.aborted) searchFiles([file]);
    } catch (error) {
      setChildren(resultsContainer, createNotice("error", error.message));
    }
    controller = null;
    Object.assign(button, { textContent: "Record", ariaPressed: false });
  };
  return button;
}

function recordWithMeter(container, stopSignal) {
  const meter = createElement("meter", {
    min: METER_FLOOR_DB,
    max: 0,
    value: METER_FLOOR_DB,
    ariaLabel: "Input level",
  });
  const readout = createElement("span.figure");
  const panel = createElement(
    "div.card.level",
    createElement("strong", "Recording"),
    meter,
    readout,
  );
  setChildren(container, createNotice("busy", "Waiting for the microphone…"));
  return recordClip(stopSignal, (levelDb, elapsedSeconds) => {
    if (!panel.parentNode) setChildren(container, panel);
    const level = levelDb < METER_FLOOR_DB ? "no signal" : `${Math.round(levelDb)} dB`;
    meter.value = levelDb;
    readout.textContent = `${level}\n${elapsedSeconds.toFixed(1)} of ${MAX_DURATION_S} s`;
  });
}
