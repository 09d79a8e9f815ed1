// The interactive map. Its cursor follows the pointer or the keyboard, and plays the sound under it.

import { createTrackSource } from "../audio-sources.js";
import { createElement, setChildren, setCssVariables } from "../dom.js";
import { getTitle } from "../format.js";
import { playSource } from "../player.js";
import { listenForGestures } from "./gestures.js";
import { createSwatch } from "./groups.js";
import { drawMap } from "./renderer.js";
import { Viewport } from "./viewport.js";

const PLAY_DELAY_MS = 70; // The points that the pointer merely crosses do not play.
const HIT_RADIUS_PX = { mouse: 14, touch: 28 };
const ZOOM_STEP = 1.6;
const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const INSTRUCTIONS =
  "Map of sounds. Arrow keys move to the next sound, Page Up and Page Down to the next group. " +
  "Space plays, Enter searches, and plus and minus zoom.";

export class MapCanvas {
  #canvas = createElement("canvas", { tabIndex: 0, role: "application", ariaLabel: INSTRUCTIONS });
  #cursor = createElement("div.map-cursor", { hidden: true });
  #tooltip = createElement("div.map-tooltip", { role: "status" });
  #viewport = new Viewport();
  #scene = { groups: [], matchingIds: null, selectedPoint: null, neighbours: [] };
  #reachablePoints = []; // those that match the filter
  #cursorPoint = null;
  #playTimeout;
  #frameRequest;
  #options;

  /** `options` is { onSelect(point), isAutoplayEnabled() }. */
  constructor(options, signal) {
    this.#options = options;
    const zoomButtons = [
      ["+", "Zoom in", ZOOM_STEP],
      ["−", "Zoom out", 1 / ZOOM_STEP],
    ].map(([text, ariaLabel, factor]) => {
      const button = createElement(
        "button",
        { ariaLabel, onclick: () => this.#zoomBy(factor) },
        text,
      );
      button.dataset.repeatable = "";
      return button;
    });
    const zoomControls = createElement("div.map-zoom", zoomButtons);
    this.element = createElement(
      "div.map",
      this.#canvas,
      this.#cursor,
      this.#tooltip,
      zoomControls,
    );
    listenForGestures(this.#canvas, this.#viewport, {
      onHover: (event) => this.#moveCursor(this.#findPointAt(event)),
      onClick: (event) => this.#selectPoint(this.#findPointAt(event)),
      onMove: () => this.#requestDraw(),
    });
    this.#canvas.onpointerleave = () => this.#moveCursor(null);
    this.#canvas.onkeydown = (event) => this.#handleKey(event);
    this.#canvas.onfocus = () => {
      if (this.#canvas.matches(":focus-visible")) this.#revealPoint(this.#getKeyboardOrigin());
    };
    new ResizeObserver(() => this.#resizeCanvas()).observe(this.#canvas);
    const colourScheme = matchMedia("(prefers-color-scheme: dark)");
    colourScheme.addEventListener("change", () => this.#requestDraw(), { signal });
    signal.addEventListener("abort", () => clearTimeout(this.#playTimeout));
  }

  /** Replace some members of the scene; see drawMap. */
  updateScene(changes) {
    const { groups, matchingIds } = Object.assign(this.#scene, changes);
    const points = groups.flatMap((group) => group.points);
    if (changes.groups) {
      this.#viewport.setPoints(points);
      this.#moveCursor(null);
    }
    this.#reachablePoints = matchingIds ? points.filter(({ id }) => matchingIds.has(id)) : points;
    this.#requestDraw();
  }

  #resizeCanvas() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width) return;
    Object.assign(this.#viewport, { width, height });
    Object.assign(this.#canvas, {
      width: width * devicePixelRatio,
      height: height * devicePixelRatio,
    });
    this.#drawFrame(); // Resizing has cleared the canvas.
  }

  #requestDraw() {
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = requestAnimationFrame(() => this.#drawFrame());
  }

  #drawFrame() {
    if (!this.#canvas.clientWidth) return;
    drawMap(this.#canvas, this.#viewport, this.#scene);
    this.#positionCursor();
  }

  #zoomBy(factor) {
    this.#viewport.zoomBy(factor, ...(this.#cursorPoint ? this.#getPixel(this.#cursorPoint) : []));
    this.#requestDraw();
  }

  #getPixel(point) {
    return [this.#viewport.getPixelX(point), this.#viewport.getPixelY(point)];
  }

  #getGroup(point) {
    return this.#scene.groups.find(({ medoid }) => medoid.group === point.group);
  }

  #findPointAt({ offsetX, offsetY, pointerType }) {
    const radius = HIT_RADIUS_PX[pointerType] ?? HIT_RADIUS_PX.mouse;
    return this.#viewport.findBestPoint(this.#reachablePoints, offsetX, offsetY, (x, y) =>
      x * x + y * y < radius * radius ? x * x + y * y : Infinity,
    );
  }

  #moveCursor(point) {
    if (point === this.#cursorPoint) return;
    this.#cursorPoint = point;
    this.#canvas.classList.toggle("pointing", Boolean(point));
    this.#positionCursor();
    clearTimeout(this.#playTimeout);
    if (!point) return setChildren(this.#tooltip);
    const group = this.#getGroup(point);
    setChildren(
      this.#tooltip,
      createElement("bdi.title", getTitle(point)),
      createElement("span.detail", createSwatch(group), `Like ${group.name}`),
    );
    if (this.#options.isAutoplayEnabled()) {
      this.#playTimeout = setTimeout(() => playSource(createTrackSource(point)), PLAY_DELAY_MS);
    }
  }

  #positionCursor() {
    this.#cursor.hidden = !this.#cursorPoint;
    if (!this.#cursorPoint) return;
    const [x, y] = this.#getPixel(this.#cursorPoint);
    setCssVariables(this.#cursor, { x: `${x}px`, y: `${y}px` });
  }

  #selectPoint(point) {
    if (!point) return;
    this.#moveCursor(point); // A touch screen has no hover.
    this.#options.onSelect(point);
  }

  #revealPoint(point) {
    if (!point) return;
    if (!this.#viewport.isVisible(point)) this.#viewport.centreOn(point);
    this.#moveCursor(point);
    this.#requestDraw();
  }

  #getKeyboardOrigin() {
    const points = this.#reachablePoints;
    return (
      this.#cursorPoint ??
      this.#scene.selectedPoint ??
      points.find((point) => point.is_medoid) ??
      points[0]
    );
  }

  /** Find the nearest point in a direction, preferring those close to its axis. */
  #findPointToward(origin, [directionX, directionY]) {
    return this.#viewport.findBestPoint(
      this.#reachablePoints,
      ...this.#getPixel(origin),
      (x, y) => {
        const along = x * directionX + y * directionY;
        return along > 0 ? along + 2 * Math.abs(x * directionY - y * directionX) : Infinity;
      },
    );
  }

  /** Find the medoid of the next or previous group, or its first point that matches the filter. */
  #findPointInAdjacentGroup(origin, step) {
    const memberLists = [...Map.groupBy(this.#reachablePoints, (point) => point.group).values()];
    const index = memberLists.findIndex(([point]) => point.group === origin.group);
    const members = memberLists.at((index + step) % memberLists.length) ?? [];
    return members.find((point) => point.is_medoid) ?? members[0];
  }

  #handleKey(event) {
    const { key } = event;
    const origin = this.#getKeyboardOrigin();
    if (!origin || event.altKey || event.ctrlKey || event.metaKey) return;
    if (key in ARROW_DIRECTIONS)
      this.#revealPoint(this.#findPointToward(origin, ARROW_DIRECTIONS[key]));
    else if (key === "PageDown") this.#revealPoint(this.#findPointInAdjacentGroup(origin, 1));
    else if (key === "PageUp") this.#revealPoint(this.#findPointInAdjacentGroup(origin, -1));
    else if (key === "+" || key === "=") this.#zoomBy(ZOOM_STEP);
    else if (key === "-") this.#zoomBy(1 / ZOOM_STEP);
    else if (key === " ") playSource(createTrackSource(origin));
    else if (key === "Enter") this.#selectPoint(origin);
    else return;
    event.preventDefault();
  }
}
