// The player bar and the play buttons, which all derive their state from the player.

import { createElement, getElement, setCssVariables } from "./dom.js";
import { formatTime } from "./format.js";
import {
  getDuration,
  getPosition,
  hasEnded,
  isPlaying,
  playback,
  playerEvents,
  playSource,
  seekTo,
  togglePlayback,
} from "./player.js";

const sourcesByButton = new WeakMap();

/** `getStartPosition` can override the position at which a press starts `source`. */
export function createPlayButton(source, getStartPosition = () => source.start) {
  const button = createElement("button.play", {
    onclick: () => (isCurrent(source) ? togglePlayback() : playSource(source, getStartPosition())),
  });
  sourcesByButton.set(button, source);
  renderButton(button, source);
  return button;
}

/** A source without a segment is current whichever segment of its audio the player holds. */
function isCurrent(source) {
  const isSameSegment = source.start === undefined || source.start === playback?.source.start;
  return !Number.isNaN(getPosition(source)) && isSameSegment && !hasEnded();
}

function renderButton(button, source) {
  const { title, start = 0, end = getDuration() } = source;
  const position = isCurrent(source) ? getPosition(source) : start;
  const isPressed = isCurrent(source) && isPlaying();
  const label = isPressed ? `Pause ${title}` : `Play ${title} from ${formatTime(position)}`;
  const progress = (position - start) / (end - start) || 0;
  if (!isPressed && button.title === label && !progress) return; // Most buttons are unchanged.
  Object.assign(button, { ariaPressed: isPressed, ariaLabel: label, title: label });
  setCssVariables(button, { progress });
}

function renderPlayerBar() {
  const position = playback ? getPosition(playback.source) : NaN;
  const duration = getDuration();
  const isSeekable = Number.isFinite(position + duration);
  const title = playback?.error
    ? `Cannot play. ${playback.error}`
    : (playback?.source.title ?? "Nothing is playing");
  const titleElement = getElement("player-title");
  if (titleElement.textContent !== title) titleElement.textContent = titleElement.title = title;
  titleElement.classList.toggle("failed", Boolean(playback?.error));
  Object.assign(getElement("player-toggle"), {
    disabled: !playback,
    ariaPressed: isPlaying(),
    ariaLabel: isPlaying() ? "Pause" : "Play",
  });
  Object.assign(getElement("player-position"), {
    disabled: !isSeekable,
    max: isSeekable ? duration : 1,
    value: isSeekable ? position : 0,
    ariaValueText: isSeekable ? formatTime(position) : null,
  });
  getElement("player-time").textContent = [position, duration]
    .filter((seconds) => playback && !playback.error && Number.isFinite(seconds))
    .map(formatTime)
    .join(" / ");
}

playerEvents.addEventListener("change", () => {
  renderPlayerBar();
  for (const button of document.querySelectorAll(".play")) {
    if (sourcesByButton.has(button)) renderButton(button, sourcesByButton.get(button));
  }
});
getElement("player-toggle").onclick = togglePlayback;
getElement("player-position").oninput = ({ target }) => seekTo(target.valueAsNumber);
getElement("player-volume").oninput = ({ target }) => {
  getElement("audio").volume = target.valueAsNumber;
};
