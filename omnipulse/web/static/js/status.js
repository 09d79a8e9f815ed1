// Poll the server's status, to follow catalogue changes and to detect a lost connection.

import { fetchJson, serverEvents } from "./api.js";
import { waitForTimeout } from "./concurrency.js";
import { getElement } from "./dom.js";

const POLL_INTERVAL_MS = 1500;

/** The latest response of /api/status. */
export let status = null;
let isConnected = true;

serverEvents.addEventListener("disconnect", () => (isConnected = false));

/** Start polling. The promise resolves at the first successful response. */
export function startPolling() {
  const { promise, resolve } = Promise.withResolvers();
  serverEvents.addEventListener("poll", resolve, { once: true });
  (async () => {
    for (;;) {
      await pollStatus();
      await waitForTimeout(POLL_INTERVAL_MS);
    }
  })();
  return promise;
}

async function pollStatus() {
  const previous = status;
  try {
    status = await fetchJson("status");
  } catch (error) {
    isConnected = false;
    getElement("connection").textContent = error.message;
    return;
  }
  getElement("connection").textContent = "";
  // Track ids and stored results are valid for one catalogue only.
  if (previous && previous.catalogue !== status.catalogue) return location.reload();
  const eventTypes = [
    !isConnected && "reconnect",
    previous && previous.revision !== status.revision && "revision",
    "poll",
  ];
  isConnected = true;
  for (const type of eventTypes.filter(Boolean)) serverEvents.dispatchEvent(new Event(type));
}
