// Keep every element that shows a track up to date when it is re-tagged, moved or removed.

import { fetchJson, serverEvents } from "./api.js";
import { coalesceCalls } from "./concurrency.js";

const MAX_IDS_PER_REQUEST = 500;

const renderers = new WeakMap();
let latestFields = new Map(); // by id, for the tracks in the document

/** Return a result with its track's current path and tags, and `missing` or `removed`. */
export const mergeLatestFields = (result) => ({ ...result, ...latestFields.get(result.id) });

/** Call `render` with `track` now, and whenever it changes while `element` is in the document. */
export function observeTrack(element, track, render) {
  let renderedJson;
  function renderIfChanged() {
    const current = mergeLatestFields(track);
    const json = JSON.stringify(current);
    if (json !== renderedJson) render(current);
    renderedJson = json;
  }
  element.dataset.trackId = track.id;
  renderers.set(element, renderIfChanged);
  renderIfChanged();
  setTimeout(refreshTracks); // by when the caller has attached `element`
  return element;
}

const refreshTracks = coalesceCalls(async () => {
  const elements = [...document.querySelectorAll("[data-track-id]")];
  const ids = [...new Set(elements.map((element) => Number(element.dataset.trackId)))];
  const fields = new Map(ids.map((id) => [id, { removed: true }]));
  try {
    while (ids.length) {
      const id = ids.splice(0, MAX_IDS_PER_REQUEST);
      const { tracks } = await fetchJson("tracks", { id, limit: MAX_IDS_PER_REQUEST });
      for (const track of tracks) fields.set(track.id, track);
    }
  } catch {
    return; // The status poll reports the failure, and calls this again after it.
  }
  const hasAvailabilityChanged = [...fields].some(
    ([id, { missing }]) => latestFields.has(id) && latestFields.get(id).missing !== missing,
  );
  latestFields = fields;
  if (hasAvailabilityChanged) serverEvents.dispatchEvent(new Event("availability"));
  for (const element of elements) renderers.get(element)();
});

serverEvents.addEventListener("poll", refreshTracks);
