// A container whose content is fetched, and is fetched again when the catalogue changes.

import { ConnectionError, serverEvents } from "./api.js";
import { coalesceCalls } from "./concurrency.js";
import { createElement, createNotice, setChildren } from "./dom.js";

/**
 * Show `busyText`, then the nodes that `loadContent` resolves to, or its error.
 * After an error, the content is loaded again when the server reconnects.
 */
export function createReloadingContainer(
  busyText,
  loadContent,
  signal,
  reloadEventTypes = ["revision"],
) {
  const container = createElement("div.stack", createNotice("busy", busyText));
  let hasContent = false;
  let hasFailed = false;
  const reloadContent = coalesceCalls(async () => {
    try {
      container.ariaBusy = hasContent;
      const content = await loadContent();
      // Reinserting an element would reset its scroll position and focus.
      if (content !== container.firstChild) setChildren(container, content);
      [hasContent, hasFailed] = [true, false];
    } catch (error) {
      hasFailed = true;
      if (signal.aborted || (hasContent && error instanceof ConnectionError)) return;
      hasContent = false;
      setChildren(container, createNotice("error", error.message));
    } finally {
      container.ariaBusy = false;
    }
  });
  for (const type of reloadEventTypes)
    serverEvents.addEventListener(type, reloadContent, { signal });
  serverEvents.addEventListener("reconnect", () => hasFailed && reloadContent(), { signal });
  reloadContent();
  return container;
}
