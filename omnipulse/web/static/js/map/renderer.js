// Draw the map: its points, the links from a selected point to its neighbours, and group labels.

import { rasterizeLayers } from "./raster.js";

const MAX_CIRCLE_COUNT = 1500; // Beyond it, one canvas call per point is too slow for a frame.
const MIN_RADIUS_PX = 1.5;
const MAX_RADIUS_PX = 6.5;
const POINT_ALPHA = 0.9;
const MAX_LABEL_LENGTH = 24;
const LABEL_HEIGHT_PX = 18;
const DIMMED_ALPHA = 0.14;

/** `scene` is { groups, matchingIds, selectedPoint, neighbours }. */
export function drawMap(canvas, viewport, scene) {
  const context = canvas.getContext("2d");
  const { groups, matchingIds } = scene;
  const style = getComputedStyle(canvas);
  const theme = {
    text: style.color,
    background: getComputedStyle(canvas.parentNode).backgroundColor,
  };
  context.reset();
  context.scale(canvas.width / viewport.width, canvas.height / viewport.height);

  const layers = matchingIds
    ? [
        createLayer(viewport, groups, DIMMED_ALPHA, ({ id }) => !matchingIds.has(id)),
        createLayer(viewport, groups, POINT_ALPHA, ({ id }) => matchingIds.has(id)),
      ]
    : [createLayer(viewport, groups, POINT_ALPHA, () => true)];
  const { dense = [], sparse = [] } = Object.groupBy(layers, ({ count }) =>
    count > MAX_CIRCLE_COUNT ? "dense" : "sparse",
  );
  if (dense.length) rasterizeLayers(context, viewport, dense);
  for (const layer of sparse) drawCircles(context, viewport, layer);
  context.globalAlpha = 1;
  context.strokeStyle = theme.text;
  if (scene.selectedPoint) drawLinks(context, viewport, scene);
  context.font = `600 12px ${style.fontFamily}`;
  drawLabels(context, viewport, groups, theme);
}

/** Collect the visible points that satisfy `isIncluded`. Their number determines their radius. */
function createLayer(viewport, groups, alpha, isIncluded) {
  const lists = groups.map(({ colour, points }) => ({
    colour,
    points: points.filter((point) => isIncluded(point) && viewport.isVisible(point)),
  }));
  const count = lists.reduce((sum, { points }) => sum + points.length, 0);
  const spacing = Math.sqrt((viewport.width * viewport.height) / count);
  const radius = Math.min(MAX_RADIUS_PX, Math.max(MIN_RADIUS_PX, spacing / 5));
  return { lists, count, radius, alpha };
}

function drawCircles(context, viewport, { lists, radius, alpha }) {
  context.globalAlpha = alpha;
  for (const { colour, points } of lists) {
    context.fillStyle = colour;
    for (const point of points) {
      traceCircle(context, viewport.getPixelX(point), viewport.getPixelY(point), radius);
      context.fill();
    }
  }
}

function drawLinks(context, viewport, { selectedPoint, neighbours }) {
  const getPixel = (point) => [viewport.getPixelX(point), viewport.getPixelY(point)];
  context.lineWidth = 2.5;
  traceCircle(context, ...getPixel(selectedPoint), 9);
  context.stroke();
  context.lineWidth = 1;
  neighbours.forEach((neighbour, rank) => {
    context.globalAlpha = 0.7 / (1 + rank / 2);
    context.beginPath();
    context.moveTo(...getPixel(selectedPoint));
    context.lineTo(...getPixel(neighbour));
    context.stroke();
  });
  context.globalAlpha = 1;
}

/** Label each group at its medoid, unless the label would overlap a larger group's. */
function drawLabels(context, viewport, groups, theme) {
  const boxes = [];
  Object.assign(context, {
    textAlign: "center",
    lineJoin: "round",
    lineWidth: 4,
    fillStyle: theme.text,
    strokeStyle: theme.background,
  });
  for (const { name, medoid } of groups.filter((group) => viewport.isVisible(group.medoid))) {
    const text = name.length > MAX_LABEL_LENGTH ? `${name.slice(0, MAX_LABEL_LENGTH - 1)}…` : name;
    const halfWidth = context.measureText(text).width / 2 + 4;
    const x = Math.min(viewport.width - halfWidth, Math.max(halfWidth, viewport.getPixelX(medoid)));
    const y = viewport.getPixelY(medoid) - 12;
    const overlaps = (box) =>
      Math.abs(box.x - x) < box.halfWidth + halfWidth && Math.abs(box.y - y) < LABEL_HEIGHT_PX;
    if (boxes.some(overlaps)) continue;
    boxes.push({ x, y, halfWidth });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}

function traceCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}
