// The one-sentence result of a search item.

import { formatCount, formatTime, getTitle } from "../format.js";
import { mergeLatestFields } from "../track-observer.js";

const LIST_FORMAT = new Intl.ListFormat("en-GB");
const REASON_TEXTS = {
  "too short": "is too short to identify",
  silent: "is silent",
  featureless: "has no features to identify, only steady noise, a hum or a single hit",
};

/** Return the notice state of an item, and its text. */
export function summarizeItem(item) {
  const { name, cause, plays, duration, scannedSeconds } = item;
  const progress = `${formatTime(scannedSeconds)}${duration ? ` of ${formatTime(duration)}` : ""}`;
  switch (item.state) {
    case "queued":
    case "identifying":
      return ["busy", `Identifying ${name}…`];
    case "waiting":
      return ["busy", `${name} is waiting for another scan to finish…`];
    case "scanning":
      return ["busy", `Scanning ${name}: ${progress}`];
    case "partial":
      return ["partial", `Partial list: the scan of ${name} reached ${progress}. ${cause}`];
    case "failed":
      return ["error", cause];
    default:
      if (!plays) return summarizeMatches(item);
      if (plays.length) return ["found", `${formatCount(plays.length, "play")} in ${name}.`];
      return ["empty", `Nothing from the catalogue plays in ${name}.`];
  }
}

function summarizeMatches({ name, matches, reason }) {
  if (!matches.length)
    return ["empty", `${name} ${REASON_TEXTS[reason] ?? "is not in the catalogue"}.`];
  const titles = selectDistinctMatches(matches).map(
    (match) => `“${getTitle(mergeLatestFields(match))}”`,
  );
  return ["found", `${name} comes from ${LIST_FORMAT.format(titles)}.`];
}

/** Keep the best match of each part of the clip, in time order. The others are mostly copies. */
export function selectDistinctMatches(matches) {
  const distinct = [];
  for (const match of matches) {
    const middle = (match.query_start + match.query_end) / 2;
    const isCovered = distinct.some(
      (other) => other.query_start <= middle && middle <= other.query_end,
    );
    if (!isCovered) distinct.push(match);
  }
  return distinct.toSorted((a, b) => a.query_start - b.query_start);
}

/** Format the tempo and pitch of a match or play, where they differ audibly from the track's. */
export function formatSpeedChange({ tempo, pitch }) {
  const parts = [
    Math.abs(tempo - 1) >= 0.015 && `tempo ×${tempo.toFixed(2)}`,
    Math.abs(pitch) >= 0.3 && `pitch ${pitch > 0 ? "+" : ""}${pitch.toFixed(1)}`,
  ];
  return parts.filter(Boolean).join(", ");
}
