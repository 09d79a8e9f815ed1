// What the player can play. A source has:
// - key: identifies the audio. title: its display name.
// - start, end: an optional segment, in seconds.
// - getUrl(isTranscoded): resolves to the original file's URL, or to that of a WAV version.

import { buildApiUrl, sendRequest } from "./api.js";
import { getTitle } from "./format.js";
import { loadFile } from "./storage.js";

const transcodedFiles = new WeakMap();
let objectUrl = "";

export function createTrackSource(track, segment = {}) {
  async function getUrl(isTranscoded) {
    const hasSelectedStream = Number.isInteger(track.stream); // A browser plays the default one.
    const path = `tracks/${track.id}/${isTranscoded || hasSelectedStream ? "wav" : "audio"}`;
    if (isTranscoded) {
      // An audio element hides the server's error message, which this request throws.
      await (await sendRequest(path)).body.cancel();
    }
    return buildApiUrl(path);
  }
  const title = [getTitle(track), track.artist].filter(Boolean).join(" · ");
  return { key: `track/${track.id}`, title, getUrl, ...segment };
}

/** Create the source for the blob `blobName` of a stored record. */
export function createFileSource(record, blobName, title) {
  async function getUrl(isTranscoded) {
    const file = await loadFile(record, blobName);
    if (isTranscoded && !transcodedFiles.has(file)) {
      transcodedFiles.set(file, await (await sendRequest("wav", { file })).blob());
    }
    URL.revokeObjectURL(objectUrl);
    objectUrl = URL.createObjectURL(transcodedFiles.get(file) ?? file);
    return objectUrl;
  }
  return { key: `${record.id}/${blobName}`, title, getUrl };
}
