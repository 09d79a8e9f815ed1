// The timeline and the list of a scan's plays, which grow as the scan finds them.

import { createTrackSource } from "../audio-sources.js";
import {
  createCard,
  createElement,
  createKeyedRenderer,
  setChildren,
  setCssVariables,
} from "../dom.js";
import { formatInterval, formatTime, getTitle } from "../format.js";
import { getPosition, playback, playSource } from "../player.js";
import { status } from "../status.js";
import { createPlayhead, createRegion, createRuler, createTimeline } from "../timeline.js";
import { observeTrack } from "../track-observer.js";
import { createTrackRow } from "../track-row.js";
import { createItemDownloadButtons } from "./exports.js";
import { isFinished, repeatScan, stopItem } from "./runner.js";
import { formatSpeedChange } from "./summary.js";

/** Return the card, and a function that updates it from the item's current state. */
export function createPlaysCard(search, index, signal) {
  const getItem = () => search.items[index];
  const scanButton = createElement("button.small", {
    onclick: () => (isFinished(getItem()) ? repeatScan : stopItem)(search, index),
  });
  const scannedRegion = createRegion("div.scanned", 0, 0);
  const blocks = createElement("div");
  const playhead = createPlayhead(() => getRecordingTime(getItem().plays ?? []), signal);
  const rulerContainer = createElement("div");
  const lane = createElement(
    "div.lane.scan-lane",
    { ariaHidden: true },
    scannedRegion,
    blocks,
    playhead,
  );
  const timeline = createTimeline(1, lane, rulerContainer);
  const staleNote = createElement("p.note", "The catalogue has changed since this scan.");
  const list = createElement("ol.rows", { id: "plays" });
  const renderBlocks = createKeyedRenderer(blocks, createBlock);
  const renderRows = createKeyedRenderer(list, createPlayRow);
  let rulerDuration;

  function updateCard() {
    const item = getItem();
    const duration = item.duration || 1;
    if (duration !== rulerDuration)
      setChildren(rulerContainer, item.duration && createRuler(duration));
    rulerDuration = duration;
    setCssVariables(timeline, { duration });
    setCssVariables(scannedRegion, { end: item.scannedSeconds });
    scanButton.textContent = isFinished(item) ? "Scan again" : "Stop";
    staleNote.hidden = !isFinished(item) || item.revision === status.revision;
    renderBlocks(item.plays);
    renderRows(item.plays);
  }
  const controls = [scanButton, ...createItemDownloadButtons(getItem)];
  return { card: createCard("Timeline", controls, timeline, staleNote, list), updateCard };
}

/** Convert the player's position to a time in the recording, if it is playing one of `plays`. */
function getRecordingTime(plays) {
  for (const play of plays.filter(({ track_start }) => track_start === playback?.source.start)) {
    const position = getPosition(createTrackSource(play));
    if (position <= play.track_end)
      return play.query_start + (position - play.track_start) / play.tempo;
  }
  return NaN;
}

function createBlock(play) {
  const block = createRegion("div.block", play.query_start, play.query_end);
  block.classList.toggle("open", play.isOpen);
  return observeTrack(block, play, (track) => {
    block.textContent = block.title = getTitle(track);
    block.classList.toggle("unavailable", Boolean(track.missing || track.removed));
    block.onclick = () => playSource(createTrackSource(track, { start: play.track_start }));
  });
}

function createPlayRow(play) {
  const figures = [
    play.isOpen
      ? `${formatTime(play.query_start)} – end not reached`
      : formatInterval(play.query_start, play.query_end),
    `at ${formatTime(play.track_start)}, score ${play.score.toFixed(2)}`,
    formatSpeedChange(play),
  ];
  return createTrackRow(play, { start: play.track_start, figures });
}
