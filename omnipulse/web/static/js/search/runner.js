// Run a search: identify each short file, and scan each long one. It continues in other views.
//
// A search is a stored record with one immutable item per file. An item's `state` is "queued",
// "identifying", "waiting", "scanning", or one of FINAL_STATES. A scan's item has `plays`.

import {
  checkFileSize,
  ConnectionError,
  fetchJson,
  fetchScalogram,
  serverEvents,
  streamJsonLines,
} from "../api.js";
import { createFileSource } from "../audio-sources.js";
import { createLimiter } from "../concurrency.js";
import { formatCount } from "../format.js";
import { status } from "../status.js";
import {
  createRecord,
  loadBlob,
  loadFile,
  recordEvents,
  saveBlob,
  saveRecord,
} from "../storage.js";

const MAX_CLIP_DURATION_S = 60; // A longer file is scanned.
const FINAL_STATES = new Set(["done", "partial", "failed"]);

// Browsers open six connections to a server, and the rest of the page needs two.
const limitClips = createLimiter(2);
const limitScans = createLimiter(2);
const controllers = new Map(); // of the items in progress, by getItemKey

export const isFinished = (item) => FINAL_STATES.has(item.state);

export const loadItemFile = (search, index) => loadFile(search, `${index}/audio`);

export const loadItemImage = (search, index) => loadBlob(search, `${index}/image`);

export const createItemSource = (search, index) =>
  createFileSource(search, `${index}/audio`, search.items[index].name);

export function startSearch(files) {
  const items = files.map(({ name }, index) => ({ name, index, state: "queued" }));
  const otherFiles = files.length > 1 ? ` and ${formatCount(files.length - 1, "other file")}` : "";
  const search = createRecord("search", { title: files[0].name + otherFiles, items });
  files.forEach((file, index) => saveBlob(search, `${index}/audio`, file));
  resumeSearch(search);
  return search;
}

/** Continue the items that a reload or a lost connection interrupted. A scan becomes partial. */
export function resumeSearch(search) {
  for (const item of search.items) {
    if (controllers.has(getItemKey(search, item.index))) continue;
    if (item.state === "scanning") {
      updateItem(search, item.index, {
        state: "partial",
        cause: "The page was closed or reloaded.",
      });
    } else if (!isFinished(item) || item.isRetryable) {
      runItem(search, item.index);
    }
  }
}

/** Identify a clip again if the catalogue has changed. On failure, its matches remain. */
export async function refreshMatches(search, index) {
  const item = search.items[index];
  if (!item.matches || item.revision === status.revision) return;
  const { matches } = await loadItemFile(search, index)
    .then((file) => fetchJson("identify", { file }))
    .catch(() => item);
  if (JSON.stringify(matches) !== JSON.stringify(item.matches))
    updateItem(search, index, { matches });
}

/** Scan a file again. If the file is no longer stored, its plays remain. */
export function repeatScan(search, index) {
  loadItemFile(search, index).then(
    () => runItem(search, index),
    (error) => updateItem(search, index, { warnings: [error.message] }),
  );
}

export function stopItem(search, index) {
  controllers.get(getItemKey(search, index))?.abort();
}

/** Identify or scan one file, replacing any previous result. */
async function runItem(search, index) {
  const key = getItemKey(search, index);
  const controller = new AbortController();
  const { signal } = controller;
  const { name } = search.items[index];
  function updateFields(fields) {
    if (!signal.aborted) updateItem(search, index, fields);
  }
  function finishWithError(error) {
    const isRetryable = error instanceof ConnectionError;
    const cause = isRetryable ? "The connection to the server was lost." : error.message;
    const { plays, scannedSeconds } = search.items[index];
    if (scannedSeconds || (plays && signal.aborted)) {
      updateItem(search, index, { state: "partial", cause });
    } else {
      updateItem(search, index, { state: "failed", cause: error.message, isRetryable });
      serverEvents.addEventListener("reconnect", () => resumeSearch(search), { once: true });
    }
    controllers.delete(key);
  }
  signal.onabort = () => finishWithError(new Error("The scan was stopped."));
  controllers.set(key, controller);
  recordEvents.addEventListener(`delete/${search.id}`, () => stopItem(search, index));
  search.items[index] = { name, index };
  updateFields({ state: "queued", revision: status.revision });
  try {
    const file = await loadItemFile(search, index);
    checkFileSize(file, status.recording);
    const saveImage = (image) => saveBlob(search, `${index}/image`, image);
    if (!(await limitClips(() => identifyClip(file, updateFields, saveImage)))) {
      updateFields({ state: "waiting", plays: [], scannedSeconds: 0 });
      await limitScans(() => scanRecording(file, updateFields, signal));
    }
    controllers.delete(key);
  } catch (error) {
    if (!signal.aborted) finishWithError(error);
  }
}

/** Resolve to false if `file` is too long for a clip. */
async function identifyClip(file, updateFields, saveImage) {
  if (file.size > status.clip.bytes) return false;
  updateFields({ state: "identifying" });
  try {
    const { image, duration } = await fetchScalogram("scalogram", { file });
    updateFields({ duration, isRankable: true });
    if (duration > MAX_CLIP_DURATION_S) return false;
    saveImage(image);
  } catch (error) {
    if (error.status === 413) return false;
    throw error;
  }
  const { matches, reason, warnings } = await fetchJson("identify", { file });
  updateFields({ state: "done", matches, reason, warnings });
  return true;
}

async function scanRecording(file, updateFields, signal) {
  let plays = [];
  let duration = 0;
  for await (const { event, ...line } of streamJsonLines("scan", { file, signal })) {
    if (event === "length") {
      duration = line.seconds;
      updateFields({ state: "scanning", duration });
    } else if (event === "waiting") {
      updateFields({ state: "waiting" });
    } else if (event === "progress") {
      duration = Math.max(duration, line.seconds); // The length was an estimate.
      updateFields({ state: "scanning", duration, scannedSeconds: line.seconds });
    } else if (event === "end") {
      plays = plays.filter((play) => !play.isOpen);
      updateFields({ state: "done", plays, scannedSeconds: duration, warnings: line.warnings });
    } else {
      // A finished play replaces the open one that its "start" event added.
      const isReplaced = (play) =>
        play.isOpen && play.id === line.id && play.query_start < line.query_end;
      plays = [
        ...plays.filter((play) => !isReplaced(play)),
        { ...line, isOpen: event === "start" },
      ];
      plays.sort((a, b) => a.query_start - b.query_start);
      updateFields({ plays });
    }
  }
}

const getItemKey = (search, index) => `${search.id}/${index}`;

function updateItem(search, index, fields) {
  search.items[index] = { ...search.items[index], ...fields };
  saveRecord(search);
}
