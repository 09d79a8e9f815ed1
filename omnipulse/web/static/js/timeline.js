// Elements on a time axis. CSS positions each from --start and --end, and its parent's --duration.

import { createElement, setChildren, setCssVariables } from "./dom.js";
import { formatTime } from "./format.js";
import { playerEvents } from "./player.js";

const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1200, 3600, 7200];
const MIN_TICK_SPACING_PX = 70;

export const createTimeline = (duration, ...children) =>
  setCssVariables(createElement("div.timeline", ...children), { duration });

/** Create an element that covers the seconds from `start` to `end`. */
export function createRegion(selector, start, end, ...children) {
  const region = createElement(`${selector}.region`, ...children);
  return setCssVariables(region, { start, end });
}

/** Create an <img> of a PNG blob. */
export function createScalogramImage(blob, alt) {
  const src = URL.createObjectURL(blob);
  const onload = () => URL.revokeObjectURL(src);
  return createElement("img.scalogram", { src, alt, onload, draggable: false });
}

/** Create a line that follows `getTime`, which gives NaN when the player holds other audio. */
export function createPlayhead(getTime, signal) {
  const playhead = createElement("div.playhead");
  function movePlayhead() {
    const start = getTime();
    playhead.hidden = Number.isNaN(start);
    setCssVariables(playhead, { start });
  }
  playerEvents.addEventListener("frame", movePlayhead, { signal });
  movePlayhead();
  return playhead;
}

/** Create a ruler whose tick interval follows its width. */
export function createRuler(duration) {
  const ruler = createElement("div.ruler", { ariaHidden: true });
  new ResizeObserver(() => {
    if (!ruler.clientWidth) return;
    const minInterval = (duration * MIN_TICK_SPACING_PX) / ruler.clientWidth;
    const interval = TICK_INTERVALS_S.find((seconds) => seconds >= minInterval) ?? duration;
    const tickCount = Math.ceil((duration - 0.7 * minInterval) / interval); // The last label fits.
    const ticks = Array.from({ length: tickCount }, (_, index) => {
      const label = formatTime(index * interval);
      const text = interval < 1 ? label : label.slice(0, -2);
      return createRegion("span", index * interval, index * interval, text);
    });
    setChildren(ruler, ticks);
  }).observe(ruler);
  return ruler;
}
