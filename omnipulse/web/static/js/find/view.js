// The Find view: the moments of a recording that sound like some examples. The URL holds the query.

import { ConnectionError, serverEvents } from "../api.js";
import { createFileSource } from "../audio-sources.js";
import { createCard, createElement, createNotice, setChildren, setNotice } from "../dom.js";
import { createFileButton } from "../file-input.js";
import { formatLimit } from "../format.js";
import { createPlayButton } from "../player-controls.js";
import { createRecentCard } from "../recent.js";
import { navigateTo } from "../router.js";
import { status } from "../status.js";
import { loadRecord } from "../storage.js";
import { createExampleChips } from "./examples.js";
import { createHitsCard } from "./hits.js";
import { EMPTY_QUERY, encodeInterval, readQuery } from "./query.js";
import { createRecording, loadAnalysis } from "./recording.js";
import { createSelector } from "./selector.js";

const HELP_TEXT =
  "Drag over a sound to find more like it, or select a sound in the catalogue. " +
  "Shift-drag adds an example, and a click plays.";

export async function createFindView([id], signal) {
  const container = createElement("div.stack");
  let query = EMPTY_QUERY;
  let renderQuery = () => {};
  const setQuery = (newQuery) => navigateTo(id ? `find/${id}` : "find", newQuery);

  function openFiles(files) {
    if (files.length === 1)
      return navigateTo(`find/${createRecording(files[0]).id}`, { track: query.track });
    const message = `Find searches one recording at a time, and the drop held ${files.length} files.`;
    container.querySelector(".rejection")?.remove();
    container.prepend(createElement("div.rejection", createNotice("error", message)));
  }

  async function showRecording() {
    const notice = createNotice("busy", "Reading the recording…");
    setChildren(container, notice);
    try {
      const record = await loadRecord(id, "find");
      const analysis = await loadAnalysis(
        record,
        (text) => setNotice(notice, "busy", text),
        signal,
      );
      const editor = createEditor(
        record,
        analysis,
        { openFiles, setQuery, getQuery: () => query },
        signal,
      );
      setChildren(container, editor.elements);
      renderQuery = editor.renderQuery;
      renderQuery();
    } catch (error) {
      if (signal.aborted) return;
      setChildren(container, createDropZone(openFiles), createNotice("error", error.message));
      if (error instanceof ConnectionError) {
        serverEvents.addEventListener("reconnect", showRecording, { signal, once: true });
      }
    }
  }

  if (id) {
    showRecording();
  } else {
    const chips = createElement("div.stack");
    setChildren(container, createDropZone(openFiles), chips, await createRecentCard("find"));
    renderQuery = () =>
      setChildren(chips, query.track.length && createExampleChips(query, null, setQuery));
  }
  return {
    content: container,
    openFiles,
    selectTrack: (track) => setQuery({ top: query.top, track: track.id }),
    applyParameters(parameters) {
      query = readQuery(parameters);
      renderQuery();
    },
  };
}

function createDropZone(openFiles) {
  return createElement(
    "section.drop-zone.large",
    createElement(
      "p",
      createElement("strong", "Drop a recording to find a sound in it."),
      " The example can be a part of the recording, or a sound from the catalogue.",
    ),
    createFileButton("button.primary", "Choose a recording", { id: "file" }, openFiles),
    createElement("p.note", `Audio or video, up to ${formatLimit(status.recording)}.`),
  );
}

function createEditor(record, { segments, image }, { openFiles, setQuery, getQuery }, signal) {
  const source = createFileSource(record, "audio", record.title);
  function selectInterval(interval, isAdded) {
    const base = isAdded ? getQuery() : { ...EMPTY_QUERY, top: getQuery().top };
    setQuery({ ...base, example: [...base.example, encodeInterval(interval)] });
  }
  const selector = createSelector(
    { source, duration: record.duration, image, onSelect: selectInterval },
    signal,
  );
  const hits = createHitsCard({ source, segments, selector, onChange: setQuery }, signal);
  const chips = createElement("div.stack");
  const card = createCard(
    createElement(
      "span.query",
      "Find in ",
      createElement("bdi", record.title),
      createPlayButton(source),
    ),
    createFileButton("button.small", "Open another", { id: "file" }, openFiles),
    createNotice("partial", ...(record.warnings ?? [])),
    createElement("p.note", HELP_TEXT),
    ...selector.elements,
    chips,
  );
  function renderQuery() {
    selector.renderQuery(getQuery());
    setChildren(chips, createExampleChips(getQuery(), source, setQuery));
    hits.showHits(getQuery());
  }
  return { elements: [card, hits.card], renderQuery };
}
