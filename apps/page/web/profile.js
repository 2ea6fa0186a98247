// The curve that a step has made of the frame that is shown, such as its azimuthal profile.
import { colour, curve, label, startDrawing, ticks } from "./canvas.js";
import { byId, make, setChildren } from "./dom.js";
import { count, figure } from "./format.js";
import { drawAxisBelow } from "./picture_drawing.js";
import { Ruler } from "./projection.js";

/** @typedef {import("./types.js").Caption} Caption */

/** @param {import("./types.js").Profile} profile */
function drawProfile({ columns, values }) {
  const { pen, width, height } = startDrawing(byId("profile-plot"));
  const box = { left: 58, top: 8, width: width - 70, height: height - 44 };
  const finite = values.filter((value) => value !== null);
  const low = Math.min(0, ...finite);
  const high = Math.max(0, ...finite) || (low < 0 ? 0 : 1);
  /** @type {(value: number) => number} */
  const yOf = (value) => box.top + box.height * (1 - (value - low) / (high - low));
  for (const value of ticks(low, high, (high - low) / 5)) {
    pen.fillStyle = colour("line");
    pen.fillRect(box.left, Math.round(yOf(value)), box.width, 1);
    label(pen, figure(value), box.left - 8, yOf(value), "right");
  }
  const across = new Ruler([0, columns.count], box.left, box.left + box.width, columns.axis);
  /** @type {(value: ?number, index: number) => ?[number, number]} */
  const pointOf = (value, index) => (value === null ? null : [across.toCanvas((index + 0.5) * columns.factor), yOf(value)]);
  curve(pen, values.map(pointOf), colour("accent"), yOf(0));
  drawAxisBelow(pen, box, across);
}

export class ProfilePane {
  /** @type {?import("./types.js").Profile} */
  #profile = null;

  constructor() {
    new ResizeObserver(() => this.#profile && drawProfile(this.#profile)).observe(byId("profile-plot"));
  }

  /** @param {Caption} [caption] */
  show(caption) {
    this.#profile = caption?.profile ?? null;
    byId("profile").hidden = !this.#profile;
    if (!caption || !this.#profile) return;
    setChildren(byId("profile-title"), make("strong", "", this.#profile.step), ` of frame ${count(caption.frame)}`);
    drawProfile(this.#profile);
  }
}
