// A recording's zoomable scalogram, on which a drag selects an interval and a click plays.

import { createElement, setChildren, setCssVariables } from "../dom.js";
import { getPosition, playSource } from "../player.js";
import {
  createPlayhead,
  createRegion,
  createRuler,
  createScalogramImage,
  createTimeline,
} from "../timeline.js";
import { decodeInterval } from "./query.js";

const MIN_DRAG_PX = 4;
const MIN_INTERVAL_S = 0.05;
const MIN_VISIBLE_S = 2;
const MAX_ZOOM = 128;

/** `onSelect` receives { start, end }, and whether to add it to the examples. */
export function createSelector({ source, duration, image, onSelect }, signal) {
  const regions = createElement("div");
  const lane = createElement(
    "div.lane.selectable",
    createScalogramImage(image, "Scalogram of the recording"),
    regions,
    createPlayhead(() => getPosition(source), signal),
  );
  const hitLane = createElement("div.lane.hit-lane", { ariaHidden: true });
  const timeline = createTimeline(duration, hitLane, lane, createRuler(duration));
  const scroller = createElement("div.timeline-scroller", timeline);
  listenForDrags(lane, duration, onSelect, (seconds) => playSource(source, seconds));

  function renderQuery(query) {
    const createRegions = (texts, state) =>
      texts.map(decodeInterval).map(({ start, end }) => {
        const region = createRegion("div.selection", start, end);
        region.dataset.state = state;
        return region;
      });
    setChildren(
      regions,
      createRegions(query.example, "found"),
      createRegions(query.negative, "error"),
    );
  }

  /** Scroll so that the time `seconds` is visible. */
  function revealTime(seconds) {
    const x = (seconds / duration) * timeline.clientWidth - scroller.scrollLeft;
    if (x < 0 || x > scroller.clientWidth) scroller.scrollLeft += x - scroller.clientWidth / 2;
  }

  const controls = createElement(
    "div.toolbar",
    createIntervalForm(duration, onSelect),
    createZoomSlider(scroller, timeline, duration),
  );
  return { elements: [scroller, controls], hitLane, renderQuery, revealTime };
}

function listenForDrags(lane, duration, onSelect, onClick) {
  const getTime = ({ clientX }) => {
    const { left, width } = lane.getBoundingClientRect();
    return Math.min(1, Math.max(0, (clientX - left) / width)) * duration;
  };
  lane.onpointerdown = (down) => {
    if (down.button) return;
    const anchor = getTime(down);
    const getInterval = (event) => ({
      start: Math.min(anchor, getTime(event)),
      end: Math.max(anchor, getTime(event)),
    });
    const preview = lane.appendChild(createRegion("div.selection", anchor, anchor));
    lane.setPointerCapture(down.pointerId);
    lane.onpointermove = (event) => setCssVariables(preview, getInterval(event));
    lane.onpointerup = (up) => {
      const interval = getInterval(up);
      const isDrag = Math.abs(up.clientX - down.clientX) >= MIN_DRAG_PX;
      if (isDrag && interval.end - interval.start >= MIN_INTERVAL_S)
        onSelect(interval, up.shiftKey);
      else onClick(anchor);
    };
    lane.onlostpointercapture = () => {
      preview.remove();
      lane.onpointermove = lane.onpointerup = null;
    };
  };
}

/** Create the keyboard's alternative to a drag. */
function createIntervalForm(duration, onSelect) {
  const [start, end] = ["start", "end"].map((name) =>
    createElement("input", {
      name,
      type: "number",
      min: 0,
      max: duration,
      step: "any",
      required: true,
    }),
  );
  start.oninput = () => (end.min = start.valueAsNumber + MIN_INTERVAL_S);
  function submitForm(event) {
    event.preventDefault();
    onSelect({ start: start.valueAsNumber, end: end.valueAsNumber }, true);
  }
  return createElement(
    "form.buttons.interval-form",
    { onsubmit: submitForm },
    createElement("label.note", "From", start),
    createElement("label.note", "to", end, "s"),
    createElement("button.small", "Add example"),
  );
}

function createZoomSlider(scroller, timeline, duration) {
  const max = Math.log2(Math.min(MAX_ZOOM, Math.max(1, duration / MIN_VISIBLE_S)));
  const slider = createElement("input", { type: "range", min: 0, max, step: 0.25, value: 0 });
  slider.oninput = () => {
    const centre = (scroller.scrollLeft + scroller.clientWidth / 2) / timeline.clientWidth;
    setCssVariables(timeline, { zoom: 2 ** slider.valueAsNumber });
    scroller.scrollLeft = centre * timeline.clientWidth - scroller.clientWidth / 2;
  };
  return createElement("label.note", "Zoom", slider);
}
