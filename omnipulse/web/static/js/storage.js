// Recent searches with their files, in IndexedDB, so that Back and reload can restore them.
// Without IndexedDB, or beyond its quota, they last until the page is closed.

import { coalesceCalls } from "./concurrency.js";
import { status } from "./status.js";

const MAX_RECORD_COUNT = 20;
const MAX_STORED_BYTES = 500e6; // of blobs, for one record

/** Emits the id of each record that changes, and "delete/ID" when one is deleted. */
export const recordEvents = new EventTarget();

const records = new Map();
const unsavedRecords = new Set();
const blobs = new Map();
let database;

/** Create a record of the view `view`, and delete the oldest records beyond the limit. */
export function createRecord(view, fields) {
  const created = Date.now();
  const id = created.toString(36) + Math.random().toString(36).slice(2, 6);
  const record = { id, view, catalogue: status.catalogue, created, storedBytes: 0, ...fields };
  records.set(id, record);
  saveRecord(record);
  listRecords().then((newestFirst) => deleteRecords(newestFirst.slice(MAX_RECORD_COUNT)));
  return record;
}

export function saveRecord(record) {
  unsavedRecords.add(record);
  writeUnsavedRecords();
  recordEvents.dispatchEvent(new Event(record.id));
}

/** Another catalogue may have been served at this origin, and its track ids mean other tracks. */
export const belongsToView = (record, view) =>
  record.view === view && record.catalogue === status.catalogue;

/** Return the one shared object for a record, or throw if it is not stored. */
export async function loadRecord(id, view) {
  const stored = records.get(id) ?? (await runRequest("records", (store) => store.get(id)));
  if (!stored || !belongsToView(stored, view)) {
    throw new Error("This search is not stored in this browser. Drop its file again.");
  }
  if (!records.has(id)) records.set(id, stored);
  return records.get(id);
}

/** List the records, newest first. */
export async function listRecords() {
  const stored = (await runRequest("records", (store) => store.getAll())) ?? [];
  const recordsById = new Map([...stored.map((record) => [record.id, record]), ...records]);
  return [...recordsById.values()].toSorted((a, b) => b.created - a.created);
}

export async function deleteRecords(obsoleteRecords) {
  for (const { id } of obsoleteRecords) {
    records.delete(id);
    recordEvents.dispatchEvent(new Event(`delete/${id}`));
    for (const key of blobs.keys()) if (key.startsWith(`${id}/`)) blobs.delete(key);
    await runRequest("records", (store) => store.delete(id));
    await runRequest("blobs", (store) => store.delete(IDBKeyRange.bound(`${id}/`, `${id}/\uffff`)));
  }
}

export function saveBlob(record, name, blob) {
  const key = `${record.id}/${name}`;
  blobs.set(key, blob);
  if (record.storedBytes + blob.size > MAX_STORED_BYTES) return;
  record.storedBytes += blob.size;
  // The stored copy remains readable if the original file is moved or changed.
  runRequest("blobs", (store) => store.put(blob, key)).then((isStored) => {
    if (isStored) blobs.delete(key);
  });
}

/** Resolve to the blob, or to undefined if it is not stored. */
export async function loadBlob(record, name) {
  const key = `${record.id}/${name}`;
  if (!blobs.has(key)) blobs.set(key, await runRequest("blobs", (store) => store.get(key)));
  return blobs.get(key);
}

/** Resolve to a file that the user dropped, or throw if it is not stored. */
export async function loadFile(record, name) {
  const file = await loadBlob(record, name);
  if (!file) throw new Error("The file was too large to keep in this browser. Drop it again.");
  return file;
}

const writeUnsavedRecords = coalesceCalls(async () => {
  for (const record of unsavedRecords) {
    unsavedRecords.delete(record);
    if (records.has(record.id)) await runRequest("records", (store) => store.put(record));
  }
});

/** Run one request in its own transaction. Resolve to its result, or to undefined on failure. */
async function runRequest(storeName, createRequest) {
  try {
    database ??= openDatabase();
    const transaction = (await database).transaction(storeName, "readwrite");
    const request = createRequest(transaction.objectStore(storeName));
    transaction.commit();
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return request.result;
  } catch {
    return undefined;
  }
}

function openDatabase() {
  const request = indexedDB.open("omnipulse");
  request.onupgradeneeded = () => {
    request.result.createObjectStore("records", { keyPath: "id" });
    request.result.createObjectStore("blobs");
  };
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
