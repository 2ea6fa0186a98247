// How a picture's pixels are spread from black to white, over the colours that stand for them.
import { colour, label, startDrawing } from "./canvas.js";
import { figure } from "./format.js";
import { paint } from "./palettes.js";
import { BLACK, NO_VALUE, WHITE, valueOf } from "./picture.js";

const LEVELS_IN_BIN = 3;

/**
 * @param {HTMLElement} canvas
 * @param {?import("./picture.js").Picture} picture
 * @param {string} palette
 */
export function drawHistogram(canvas, picture, palette) {
  const { pen, width, height } = startDrawing(canvas);
  if (!picture) return;
  const bins = new Uint32Array(WHITE / LEVELS_IN_BIN);
  for (const level of picture.levels) {
    if (level !== NO_VALUE) bins[Math.floor((level - BLACK) / LEVELS_IN_BIN)] += 1;
  }
  // Heights go by the logarithm, or the few bright pixels would not show.
  const tallest = Math.log1p(Math.max(1, ...bins));
  const floor = height - 24;
  const pitch = width / bins.length;
  pen.fillStyle = colour("edge");
  bins.forEach((pixels, bin) => pen.fillRect(bin * pitch, floor, pitch - 1, (-floor * Math.log1p(pixels)) / tallest));

  const levels = Uint8Array.from({ length: WHITE }, (_, index) => BLACK + index);
  pen.drawImage(paint({ width: levels.length, height: 1, levels }, palette), 0, floor + 2, width, 7);
  /** @type {[number, CanvasTextAlign][]} */
  const places = [[0, "left"], [0.5, "center"], [1, "right"]];
  for (const [share, align] of places) {
    const value = valueOf(picture.caption, BLACK + share * (WHITE - BLACK));
    label(pen, figure(value, 4), share * width, height - 6, align);
  }
}
