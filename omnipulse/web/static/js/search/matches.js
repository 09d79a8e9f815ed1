// A clip's matches, with each track's scalogram aligned under the clip's.

import { buildApiUrl } from "../api.js";
import { createTrackSource } from "../audio-sources.js";
import { createCard, createElement, setChildren } from "../dom.js";
import { formatInterval, formatTime } from "../format.js";
import { createPlayButton } from "../player-controls.js";
import { getPosition } from "../player.js";
import {
  createPlayhead,
  createRegion,
  createRuler,
  createScalogramImage,
  createTimeline,
} from "../timeline.js";
import { observeTrack } from "../track-observer.js";
import { createFigures, createTrackRow } from "../track-row.js";
import { convertToTrackTime, createItemDownloadButtons } from "./exports.js";
import { createItemSource, loadItemImage } from "./runner.js";
import { formatSpeedChange, selectDistinctMatches } from "./summary.js";

const MAX_ONSET_DELAY_S = 1; // A match that starts this early starts with the clip.

export function createMatchesCard(search, item, signal) {
  const { matches, duration } = item;
  const distinct = selectDistinctMatches(matches);
  const others = matches.filter((match) => !distinct.includes(match));
  const rows = [
    ...distinct.flatMap((match) => [
      createMatchRow(match),
      createTrackFigure(match, duration, signal),
    ]),
    ...others.map(createMatchRow),
  ];
  const card = createCard(
    ["No match", "Match"][matches.length] ?? "Matches",
    matches.length && createItemDownloadButtons(() => item),
    createClipFigure(search, item, signal),
    matches.length && createElement("ul.rows", { id: "matches" }, rows),
  );
  return Object.assign(card, { id: "clip" });
}

function createClipFigure(search, { name, index, duration }, signal) {
  const source = createItemSource(search, index);
  const lane = createElement(
    "div.lane",
    createPlayhead(() => getPosition(source), signal),
  );
  loadItemImage(search, index).then((image) => {
    if (image) lane.prepend(createScalogramImage(image, "Scalogram of the clip"));
  });
  const title = createElement(
    "span.name",
    createElement("bdi.title", name),
    createElement("span.detail", "Your clip"),
  );
  return createElement(
    "div",
    createElement(
      "div.row",
      createPlayButton(source),
      title,
      createFigures([formatTime(duration)]),
    ),
    createTimeline(duration, lane, createRuler(duration)),
  );
}

function createMatchRow(match) {
  const clipTime = match.query_start < MAX_ONSET_DELAY_S ? 0 : match.query_start;
  const start = Math.max(0, convertToTrackTime(match, clipTime));
  const figures = [
    `at ${formatTime(start)}, score ${match.score.toFixed(2)}`,
    `clip ${formatInterval(match.query_start, match.query_end)}`,
    formatSpeedChange(match),
  ];
  return createTrackRow(match, { start, figures });
}

/** Show the part of the track that coincides with the clip, dimmed where it does not match. */
function createTrackFigure(match, clipDuration, signal) {
  const convertToClipTime = (seconds) => (seconds - match.offset) / match.tempo;
  const source = createTrackSource(match);
  const playhead = createPlayhead(() => convertToClipTime(getPosition(source)), signal);
  const figure = createElement("li.track-figure");
  return observeTrack(figure, match, (track) => {
    figure.hidden = Boolean(!track.duration || track.missing);
    if (figure.hidden) return;
    const start = Math.max(0, match.offset);
    const end = Math.min(track.duration, convertToTrackTime(match, clipDuration));
    const clipInterval = [start, end].map(convertToClipTime);
    const image = createRegion("img.scalogram", ...clipInterval, {
      src: buildApiUrl(`tracks/${match.id}/scalogram`, { start, seconds: end - start }),
      alt: `Scalogram of the track, ${formatInterval(start, end)}`,
    });
    const spotlight = createRegion("div.spotlight", match.query_start, match.query_end);
    const labels = [start, end].map((seconds) => createElement("span", formatTime(seconds)));
    const lane = createElement("div.lane", image, spotlight, playhead);
    const caption = createElement(
      "div.ruler",
      createRegion("div.edge-labels", ...clipInterval, labels),
    );
    setChildren(figure, createTimeline(clipDuration, lane, caption));
  });
}
