// A track in a list: its play button, its name as a link to similar sounds, and figures.

import { createTrackSource } from "./audio-sources.js";
import { createElement, setChildren } from "./dom.js";
import { getFileName, getTitle, splitPath } from "./format.js";
import { createPlayButton } from "./player-controls.js";
import { buildHref, currentView } from "./router.js";
import { observeTrack } from "./track-observer.js";

/**
 * Options:
 * - figures: lines of text at the end of the row.
 * - start, getStartPosition: where the play button starts; see createPlayButton.
 * - prefix: text before the title.
 * - showPath: show the whole path instead of the artist and directory.
 * - remark: a line under the name. badge: an element before the figures.
 */
export function createTrackRow(track, options) {
  const { figures, start, getStartPosition, prefix = "", showPath, remark, badge } = options;
  const link = createElement("a.name", { href: buildHref(`similar/${track.id}`) });
  link.onclick = (event) => {
    if (!currentView.selectTrack || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    currentView.selectTrack(track);
    scrollTo(0, 0); // On a phone, the view is above the list.
  };
  const row = createElement("li.row", createElement("span"), link, badge, createFigures(figures));
  return observeTrack(row, track, (current) => {
    const problem = current.removed
      ? "Removed from the catalogue"
      : current.missing && "File missing";
    const button = createPlayButton(createTrackSource(current, { start }), getStartPosition);
    button.disabled = Boolean(problem);
    row.firstChild.replaceWith(button);
    link.title = current.track;
    setChildren(
      link,
      createElement("bdi.title", prefix + getTitle(current)),
      createElement("bdi.detail", showPath ? current.track : formatDetail(current)),
      remark && createElement("span.detail.remark", remark),
      problem && createElement("span.detail.failed", problem),
    );
  });
}

export const createFigures = (lines) =>
  createElement("span.figure", lines.filter(Boolean).join("\n"));

function formatDetail(track) {
  const directory = `${splitPath(track.track).at(-2)}/`;
  const location = track.title ? directory + getFileName(track) : directory;
  return [track.artist, location].filter(Boolean).join(" · ");
}
