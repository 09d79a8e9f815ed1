// The results of a search: the details of one file, or a line for each of several.

import { serverEvents } from "../api.js";
import { coalesceCalls } from "../concurrency.js";
import {
  createCard,
  createElement,
  createKeyedRenderer,
  createNotice,
  setChildren,
  setNotice,
} from "../dom.js";
import { formatCount } from "../format.js";
import { createPlayButton } from "../player-controls.js";
import { buildHref } from "../router.js";
import { createSimilarToFileCard } from "../similar.js";
import { recordEvents } from "../storage.js";
import { observeTrack } from "../track-observer.js";
import { createItemsCsvButton } from "./exports.js";
import { createMatchesCard } from "./matches.js";
import { createPlaysCard } from "./plays.js";
import { createItemSource, isFinished, loadItemFile, refreshMatches } from "./runner.js";
import { summarizeItem } from "./summary.js";

export function createItemResults(search, index, signal) {
  const notice = Object.assign(createNotice("busy"), { id: "summary" });
  const cardContainer = createElement("div.stack");
  const similarContainer = createElement("div.stack");
  let renderedItem;
  let playsCard;

  function renderItem() {
    const item = search.items[index];
    const [state, text] = summarizeItem(item);
    if (item !== renderedItem) setNotice(notice, state, text, ...(item.warnings ?? []));
    notice.ariaLive = item.state === "scanning" ? "off" : "polite"; // Progress would flood it.
    if (item.plays && item.state !== "failed") {
      playsCard ??= createPlaysCard(search, index, signal);
      if (!playsCard.card.parentNode) setChildren(cardContainer, playsCard.card);
      playsCard.updateCard();
    } else if (item !== renderedItem) {
      setChildren(cardContainer, item.matches && createMatchesCard(search, item, signal));
    }
    const hasSimilar = item.state === "done" && item.isRankable && item.reason !== "silent";
    if (hasSimilar && !similarContainer.firstChild) {
      const loadFile = () => loadItemFile(search, index);
      setChildren(similarContainer, createSimilarToFileCard(item.name, loadFile, signal));
    }
    renderedItem = item;
  }
  renderOnChange(search, renderItem, signal);
  const refreshItem = coalesceCalls(() => refreshMatches(search, index));
  serverEvents.addEventListener("revision", refreshItem, { signal });
  refreshItem();

  const href = buildHref(`search/${search.id}`);
  const batchLink = createElement(
    "a.back",
    { href },
    `All ${formatCount(search.items.length, "file")}`,
  );
  return [search.items.length > 1 && batchLink, notice, cardContainer, similarContainer];
}

export function createBatchResults(search, signal) {
  const progress = createElement("p.note", { role: "status" });
  const list = createElement("ol.rows", { id: "batch" });
  const renderRows = createKeyedRenderer(list, (item) => createBatchRow(search, item));
  function renderBatch() {
    const finishedCount = search.items.filter(isFinished).length;
    progress.textContent =
      finishedCount < search.items.length
        ? `${finishedCount} of ${search.items.length} finished…`
        : "Select a file for its details and similar sounds.";
    renderRows(search.items);
  }
  renderOnChange(search, renderBatch, signal);
  const csvButton = createItemsCsvButton("results", () => search.items);
  return [createCard(formatCount(search.items.length, "file"), csvButton, progress, list)];
}

function createBatchRow(search, item) {
  const summary = createElement("bdi.detail.summary");
  function renderSummary() {
    [summary.dataset.state, summary.textContent] = summarizeItem(item);
  }
  if (item.matches?.length) observeTrack(summary, item.matches[0], renderSummary);
  else renderSummary();
  const href = buildHref(`search/${search.id}/${item.index}`);
  const link = createElement("a.name", { href }, createElement("bdi.title", item.name), summary);
  const button = createPlayButton(createItemSource(search, item.index));
  button.disabled = item.state === "failed";
  return createElement("li.row", button, link);
}

function renderOnChange(search, render, signal) {
  const scheduleRender = coalesceCalls(() => {
    if (!signal.aborted) render();
  });
  recordEvents.addEventListener(search.id, scheduleRender, { signal });
  serverEvents.addEventListener("revision", scheduleRender, { signal });
  scheduleRender();
}
