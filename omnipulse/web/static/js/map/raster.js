// Draw many points at once, by writing their pixels into an ImageData.

const pixelsByColour = new Map();
let image;

/** Replace the canvas's content with `layers`; see createLayer in renderer.js. */
export function rasterizeLayers(context, viewport, layers) {
  const { width, height } = context.canvas;
  if (image?.width !== width || image.height !== height) image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  const scale = width / viewport.width;
  for (const { lists, radius, alpha } of layers) {
    const margin = Math.ceil(radius * scale);
    const offsets = listDiscOffsets(radius * scale, width);
    for (const { colour, points } of lists) {
      const pixel = convertToPixel(colour, alpha);
      for (const point of points) {
        const x = Math.round(viewport.getPixelX(point) * scale);
        const y = Math.round(viewport.getPixelY(point) * scale);
        if (x < margin || y < margin || x >= width - margin || y >= height - margin) continue;
        for (const offset of offsets) pixels[y * width + x + offset] = pixel;
      }
    }
  }
  context.putImageData(image, 0, 0);
}

/** List the array offsets of a disc's pixels from its centre, in an image `width` pixels wide. */
function listDiscOffsets(radius, width) {
  const offsets = [];
  for (let y = -Math.floor(radius); y <= radius; y += 1) {
    for (let x = -Math.floor(radius); x <= radius; x += 1) {
      if (Math.hypot(x, y) <= radius) offsets.push(y * width + x);
    }
  }
  return offsets;
}

/** Convert a CSS colour to its four RGBA bytes, as one integer. */
function convertToPixel(colour, alpha) {
  const key = `${colour} ${alpha}`;
  if (!pixelsByColour.has(key)) {
    const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    Object.assign(context, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
    pixelsByColour.set(key, new Uint32Array(context.getImageData(0, 0, 1, 1).data.buffer)[0]);
  }
  return pixelsByColour.get(key);
}
