// The transform from map coordinates to CSS pixels, and searches for points near a position.

const MARGIN_PX = 32;
const MAX_ZOOM = 200;

export class Viewport {
  width = 0;
  height = 0;
  zoom = 1;
  #centre = { x: 0.5, y: 0.5 }; // as fractions of the points' bounding box
  #bounds;

  /** Fit the points' bounding box to the canvas, which can stretch one axis. */
  setPoints(points) {
    const getRange = (axis) => {
      const minimum = points.reduce((value, point) => Math.min(value, point[axis]), Infinity);
      const maximum = points.reduce((value, point) => Math.max(value, point[axis]), -Infinity);
      return { middle: (minimum + maximum) / 2, size: maximum - minimum || 1 };
    };
    this.#bounds = { x: getRange("x"), y: getRange("y") };
  }

  get #scaleX() {
    return (this.width - 2 * MARGIN_PX) * this.zoom;
  }

  get #scaleY() {
    return (this.height - 2 * MARGIN_PX) * this.zoom;
  }

  getPixelX({ x }) {
    const { middle, size } = this.#bounds.x;
    return this.width / 2 + (0.5 + (x - middle) / size - this.#centre.x) * this.#scaleX;
  }

  getPixelY({ y }) {
    const { middle, size } = this.#bounds.y;
    return this.height / 2 + (0.5 - (y - middle) / size - this.#centre.y) * this.#scaleY;
  }

  isVisible(point) {
    const x = this.getPixelX(point);
    const y = this.getPixelY(point);
    return x >= 0 && x <= this.width && y >= 0 && y <= this.height;
  }

  panBy(deltaX, deltaY) {
    const clamp = (value) => Math.min(1, Math.max(0, value));
    this.#centre = {
      x: clamp(this.#centre.x - deltaX / this.#scaleX),
      y: clamp(this.#centre.y - deltaY / this.#scaleY),
    };
  }

  centreOn(point) {
    this.panBy(this.width / 2 - this.getPixelX(point), this.height / 2 - this.getPixelY(point));
  }

  /** Zoom so that the pixel (x, y) stays in place. Zooming all the way out also recentres. */
  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const ratio = Math.min(MAX_ZOOM, Math.max(1, this.zoom * factor)) / this.zoom;
    this.zoom *= ratio;
    this.panBy((x - this.width / 2) * (1 - ratio), (y - this.height / 2) * (1 - ratio));
    if (factor < 1 && this.zoom < 1.001) this.#centre = { x: 0.5, y: 0.5 };
  }

  /** Return the point with the lowest finite cost, a function of its pixel offset from (x, y). */
  findBestPoint(points, x, y, computeCost) {
    let bestPoint = null;
    let bestCost = Infinity;
    for (const point of points) {
      const cost = computeCost(this.getPixelX(point) - x, this.getPixelY(point) - y);
      if (cost < bestCost) [bestPoint, bestCost] = [point, cost];
    }
    return bestPoint;
  }
}
