// Pointer input on the map: hover, click, drag to pan, and wheel or pinch to zoom.

const MAX_CLICK_MOVEMENT_PX = 5;
const ZOOM_PER_WHEEL_PX = 0.003;

/** `onHover` and `onClick` receive the pointer event. `onMove` follows a change of `viewport`. */
export function listenForGestures(canvas, viewport, { onHover, onClick, onMove }) {
  const pointers = new Map();
  let movementPx = 0;

  canvas.onpointerdown = (event) => {
    if (!pointers.size) movementPx = 0;
    pointers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const previous = pointers.get(event.pointerId);
    if (!previous) return onHover(event);
    const other = [...pointers.values()].find((pointer) => pointer !== previous);
    pointers.set(event.pointerId, event);
    movementPx += measureDistance(event, previous);
    if (other) {
      const factor = measureDistance(event, other) / (measureDistance(previous, other) || 1);
      viewport.zoomBy(factor, other.offsetX, other.offsetY);
    } else {
      viewport.panBy(event.clientX - previous.clientX, event.clientY - previous.clientY);
    }
    onMove();
  };
  canvas.onclick = (event) => {
    if (movementPx <= MAX_CLICK_MOVEMENT_PX) onClick(event);
  };
  canvas.onwheel = (event) => {
    if (event.deltaY > 0 && viewport.zoom === 1) return; // The page scrolls instead.
    event.preventDefault();
    viewport.zoomBy(Math.exp(-event.deltaY * ZOOM_PER_WHEEL_PX), event.offsetX, event.offsetY);
    onMove();
  };
}

const measureDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
