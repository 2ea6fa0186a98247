// Rate, latency and ring fill over the last two minutes.
import { colour, curve, label, roundUp, startDrawing } from "./canvas.js";
import { byId } from "./dom.js";
import { compact, latency, percent } from "./format.js";

/** @typedef {import("./types.js").Moment} Moment */
/** @typedef {{read: (moment: Moment) => ?number, tone: string, tinted?: boolean}} Series */

/** A plot begins short, and grows with the service's age. */
const SPANS_S = [30, 60, 120];

/**
 * @param {string} id
 * @param {Moment[]} history
 * @param {Series[]} series
 * @param {(value: number) => string} toText
 * @param {number} [ceiling] By default it suits the values.
 */
function drawPlot(id, history, series, toText, ceiling) {
  const { pen, width, height } = startDrawing(byId(id));
  const [left, right, top, bottom] = [52, width - 2, 12, height - 20];
  const span = SPANS_S.find((seconds) => seconds >= (history[0]?.age_s ?? 0)) ?? SPANS_S[SPANS_S.length - 1];
  const shown = history.filter((moment) => moment.age_s <= span);
  const highest = Math.max(0, ...series.flatMap(({ read }) => shown.map((moment) => read(moment) ?? 0)));
  const step = ceiling ? ceiling / 2 : roundUp((highest || 1) / 3.8);
  const steps = ceiling ? 2 : Math.floor(highest / step) + 1;
  /** @type {(value: number) => number} */
  const yOf = (value) => bottom - ((bottom - top) * value) / (step * steps);

  for (let line = 0; line <= steps; line++) {
    const y = Math.round(yOf(line * step));
    pen.fillStyle = colour("line");
    pen.fillRect(left, y, right - left, 1);
    if (line === 0 || highest > 0 || ceiling) label(pen, line > 0 ? toText(line * step) : "0", left - 8, y, "right");
  }
  label(pen, `${span} s ago`, left, height - 7, "left");
  label(pen, `${span / 2} s`, (left + right) / 2, height - 7, "center");
  label(pen, "now", right, height - 7, "right");
  for (const { read, tone, tinted } of series) {
    /** @type {(moment: Moment) => ?[number, number]} */
    const pointOf = (moment) => {
      const value = read(moment);
      return value === null ? null : [right - ((right - left) * moment.age_s) / span, yOf(value)];
    };
    curve(pen, shown.map(pointOf), colour(tone), tinted ? bottom : undefined);
  }
}

/** @param {Moment[]} history */
export function drawPlots(history) {
  /** @type {Series[]} */
  const rates = [
    { read: (moment) => moment.frames_per_s, tone: "accent", tinted: true },
    { read: (moment) => moment.drops_per_s || null, tone: "bad", tinted: true },
  ];
  /** @type {Series[]} */
  const latencies = [
    { read: (moment) => moment.max_latency_s, tone: "second" },
    { read: (moment) => moment.mean_latency_s, tone: "accent", tinted: true },
  ];
  drawPlot("rate-plot", history, rates, (rate) => `${compact(rate)}/s`);
  drawPlot("latency-plot", history, latencies, (seconds) => latency(seconds).join(" "));
  drawPlot("ring-plot", history, [{ read: (moment) => moment.ring_fill, tone: "accent", tinted: true }], percent, 1);
}
