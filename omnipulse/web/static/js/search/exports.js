// The CSV and label downloads of matches and plays.

import { createCsvButton, createLabelsButton } from "../download.js";
import { getTitle } from "../format.js";
import { mergeLatestFields } from "../track-observer.js";
import { summarizeItem } from "./summary.js";

const CSV_COLUMNS = [
  ...["query", "track", "title", "artist", "query_start", "query_end", "track_start", "track_end"],
  ...["score", "tempo", "pitch", "note"],
];

/** `getItems` gives search items. One without results, or with partial ones, has a `note`. */
export function createItemsCsvButton(baseName, getItems) {
  return createCsvButton(baseName, CSV_COLUMNS, () =>
    getItems().flatMap((item) => {
      const [state, text] = summarizeItem(item);
      const results = getResults(item);
      const fields = { query: item.name, note: state === "found" ? null : text };
      return results.length ? results.map((result) => ({ ...result, ...fields })) : fields;
    }),
  );
}

export function createItemDownloadButtons(getItem) {
  const baseName = getItem().name.replace(/\.\w+$/, "");
  const getLabels = () =>
    getResults(getItem()).map((result) => [
      result.query_start,
      result.query_end,
      [result.artist, getTitle(result)].filter(Boolean).join(" - "),
    ]);
  return [
    createItemsCsvButton(baseName, () => [getItem()]),
    createLabelsButton(baseName, getLabels),
  ];
}

/** Convert a time in the clip to the time in the track of `match`. */
export const convertToTrackTime = (match, seconds) => match.offset + seconds * match.tempo;

function getResults({ plays, matches = [] }) {
  const addTrackTimes = (match) => {
    const [track_start, track_end] = [match.query_start, match.query_end].map((seconds) =>
      Number(Math.max(0, convertToTrackTime(match, seconds)).toFixed(3)),
    );
    return { ...match, track_start, track_end };
  };
  return (plays ?? matches.map(addTrackTimes)).map(mergeLatestFields);
}
