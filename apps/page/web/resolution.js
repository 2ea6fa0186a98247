// The resolution of a diffraction image's pixels, and its rings of equal resolution.
import { figure } from "./format.js";

/** @typedef {import("./types.js").Geometry} Geometry */
/** @typedef {import("./projection.js").Projection} Projection */
/** @typedef {{x: number, y: number, value: number}} Sample On the canvas, with its 1 / d. */
/** @typedef {{d: number, pieces: [Sample, Sample][], labelled: Sample}} Ring */

const RINGS = 4;
/** Rings are traced through squares of about this side on the canvas, whatever their shape. */
const CELL = 6;
const RING_COLOUR = "#ffd166";

/**
 * In 1 / Å. Pixel [0, 0] reaches from 0 to 1 both ways.
 * @type {(geometry: Geometry, row: number, column: number) => number}
 */
export function inverseResolution({ corner_m, row_step_m, column_step_m, wavelength_angstrom }, row, column) {
  const [x, y, z] = corner_m.map((start, axis) => start + row * row_step_m[axis] + column * column_step_m[axis]);
  return (2 * Math.sin(Math.atan2(Math.hypot(x, y), z) / 2)) / wavelength_angstrom;
}

/**
 * Where the straight line from one sample to the next has that value, if anywhere.
 * @type {(from: Sample, to: Sample, value: number) => Sample[]}
 */
function crossing(from, to, value) {
  if (from.value < value === to.value < value) return [];
  const share = (value - from.value) / (to.value - from.value);
  return [{ x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y), value }];
}

/** @type {(grid: Sample[][], value: number) => [Sample, Sample][]} */
function trace(grid, value) {
  /** @type {[Sample, Sample][]} */
  const pieces = [];
  for (let row = 1; row < grid.length; row++) {
    for (let column = 1; column < grid[row].length; column++) {
      const corners = [grid[row - 1][column - 1], grid[row - 1][column], grid[row][column], grid[row][column - 1]];
      if (corners.every((corner) => corner.value < value === corners[0].value < value)) continue;
      const [from, to] = corners.flatMap((corner, index) => crossing(corner, corners[(index + 1) % 4], value));
      pieces.push([from, to]);
    }
  }
  return pieces;
}

/**
 * Round values of d, at about equal steps of 1 / d through what is in view.
 * @type {(geometry: Geometry, projection: Projection) => Ring[]}
 */
export function ringsInView(geometry, { box, across, down }) {
  /** @type {(start: number, length: number) => number[]} */
  const places = (start, length) => {
    const cells = Math.max(1, Math.ceil(length / CELL));
    return Array.from({ length: cells + 1 }, (_, index) => start + (index * length) / cells);
  };
  const grid = places(box.top, box.height).map((y) =>
    places(box.left, box.width).map((x) => ({ x, y, value: inverseResolution(geometry, down.toFrame(y), across.toFrame(x)) })),
  );
  const inner = grid.flat().reduce((least, sample) => (sample.value < least.value ? sample : least));
  const outer = grid.flat().reduce((most, sample) => (sample.value > most.value ? sample : most));
  const step = (outer.value - inner.value) / (RINGS + 1);
  // Labels stand on the line from the one to the other.
  /** @type {(sample: Sample) => number} */
  const offLine = ({ x, y }) =>
    Math.hypot(x - inner.x, y - inner.y) + Math.hypot(x - outer.x, y - outer.y);
  return Array.from({ length: RINGS }, (_, index) => 1 / (inner.value + (index + 1) * step)).flatMap((exact) => {
    const unit = 10 ** Math.floor(Math.log10((exact * exact * step) / 2));
    const d = Math.round(exact / unit) * unit;
    const pieces = trace(grid, 1 / d);
    if (pieces.length === 0) return [];
    const labelled = pieces.map(([from]) => from).reduce((best, one) => (offLine(one) < offLine(best) ? one : best));
    return [{ d, pieces, labelled }];
  });
}

/** @type {(pen: import("./canvas.js").Pen, geometry: Geometry, projection: Projection) => void} */
export function drawRings(pen, geometry, projection) {
  const { left, top, width, height } = projection.box;
  pen.save();
  Object.assign(pen, { fillStyle: RING_COLOUR, textAlign: "center" });
  for (const { d, pieces, labelled } of ringsInView(geometry, projection)) {
    Object.assign(pen, { strokeStyle: RING_COLOUR, lineWidth: 1, globalAlpha: 0.7 });
    pen.beginPath();
    for (const [from, to] of pieces) {
      pen.moveTo(from.x, from.y);
      pen.lineTo(to.x, to.y);
    }
    pen.stroke();
    const text = `${figure(d, 8)} Å`;
    const half = pen.measureText(text).width / 2 + 2;
    const x = Math.max(left + half, Math.min(labelled.x, left + width - half));
    const y = Math.max(top + 8, Math.min(labelled.y, top + height - 8));
    Object.assign(pen, { strokeStyle: "#000", lineWidth: 4, globalAlpha: 1 });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
  pen.restore();
}
