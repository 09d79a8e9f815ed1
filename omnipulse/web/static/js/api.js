// Requests to the JSON API. Every error's message is suitable for display.

/**
 * Emits these events:
 * - "poll" after each status response, and "revision" if the catalogue has changed.
 * - "disconnect" when a request gets no response, and "reconnect" at the next status response.
 * - "availability" when the file of a track on the page goes missing or returns.
 */
export const serverEvents = new EventTarget();

export class ConnectionError extends Error {
  constructor() {
    super("The server does not respond. Is “omnipulse serve” still running?");
  }
}

class HttpError extends Error {
  constructor(status, message = `The server responded with status ${status}.`) {
    super(message);
    this.status = status;
  }
}

/** Build a query string, in which an array repeats its parameter and undefined omits it. */
export function buildQuery(parameters) {
  const entries = Object.entries(parameters).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

export const buildApiUrl = (path, parameters = {}) => `/api/${path}${buildQuery(parameters)}`;

/** Send a GET request, or POST `file`. The other options are query parameters. */
export async function sendRequest(path, { file, signal, ...parameters } = {}) {
  const url = buildApiUrl(path, { name: file?.name, ...parameters });
  const options = { signal, ...(file && { method: "POST", body: file }) };
  const response = await fetch(url, options).catch(async () => {
    if (file) await checkReadable(file);
    throwConnectionError(signal);
  });
  if (response.ok) return response;
  // The reload replaces every row with the server's page about the token.
  if (response.status === 401) location.reload();
  const { error } = await response.json().catch(() => ({}));
  throw new HttpError(response.status, error);
}

export async function fetchJson(path, options = {}) {
  const response = await sendRequest(path, options);
  return response.json().catch(() => throwConnectionError(options.signal));
}

/** Fetch the PNG scalogram of an upload, and the upload's duration in seconds. */
export async function fetchScalogram(path, options) {
  const response = await sendRequest(path, options);
  const image = await response.blob().catch(() => throwConnectionError(options.signal));
  return { image, duration: Number(response.headers.get("Audio-Duration")) };
}

/** Yield each line of a JSON Lines response as it arrives, up to its "end" event. */
export async function* streamJsonLines(path, options) {
  const response = await sendRequest(path, { ...options, progress: true });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) throwConnectionError(options.signal);
    const texts = (buffer + value).split("\n");
    buffer = texts.pop();
    for (const line of texts.map((text) => JSON.parse(text))) {
      if (line.error) throw new Error(line.error);
      yield line;
      if (line.event === "end") return;
    }
  }
}

/** Reject `file` without uploading it if it exceeds `limit`, or is empty. */
export function checkFileSize(file, limit) {
  if (!file.size) throw new Error(`${file.name}: the file is empty`);
  if (file.size > limit.bytes) {
    throw new Error(`${file.name}: larger than the limit of ${limit.bytes / 1e6} MB`);
  }
}

async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch (cause) {
    throw new Error(`${file.name}: the browser cannot read the file. Drop it again.`, { cause });
  }
}

function throwConnectionError(signal) {
  signal?.throwIfAborted();
  serverEvents.dispatchEvent(new Event("disconnect"));
  throw new ConnectionError();
}
