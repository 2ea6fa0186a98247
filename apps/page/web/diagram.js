// The pipeline as a tree of steps. The style sheet lays it out, across or down, and the arrows follow.
import { make, setChildren } from "./dom.js";
import { count, dotted, figure, frameFormat, percent, someOf } from "./format.js";

/** @typedef {import("./types.js").Step} Step */
/** @typedef {import("./types.js").Limit} Limit */
/** @typedef {import("./changes.js").HeldChange} HeldChange */

const SVG = "http://www.w3.org/2000/svg";

/**
 * Each step's place in a grid, counted from 1. A step is in line with its first child.
 * @param {Step[]} steps
 */
function layOut(steps) {
  /** @type {Map<string, {depth: number, branch: number}>} */
  const places = new Map();
  let branch = 1;
  /** @type {(step: Step, depth: number) => void} */
  const place = (step, depth) => {
    places.set(step.name, { depth, branch });
    const children = steps.filter((child) => child.from === step.name);
    for (const child of children) place(child, depth + 1);
    if (children.length === 0) branch += 1;
  };
  if (steps.length > 0) place(steps[0], 1);
  return places;
}

/**
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 * @param {boolean} goesAcross
 */
function arrow(from, to, goesAcross) {
  /** @type {(box: HTMLElement) => number[]} Its start, its end and its middle, as seen along the flow. */
  const extent = ({ offsetLeft: x, offsetTop: y, offsetWidth: width, offsetHeight: height }) =>
    goesAcross ? [x, x + width, y + height / 2] : [y, y + height, x + width / 2];
  /** @type {(along: number, aside: number) => string} */
  const point = (along, aside) => (goesAcross ? `${along},${aside}` : `${aside},${along}`);
  const [, tail, tailSide] = extent(from);
  const [edge, , side] = extent(to);
  const tip = edge - 7;
  const bend = (tail + tip) / 2;
  return (
    `M${point(tail + 5, tailSide)} L${point(bend, tailSide)} ${point(bend, side)} ${point(tip, side)} ` +
    `M${point(tip - 4, side - 4)} L${point(tip, side)} ${point(tip - 4, side + 4)}`
  );
}

/**
 * @param {Step} step
 * @param {?Limit} limit
 */
function contentsOf(step, limit) {
  const isShared = Boolean(step.group) && step.group !== step.name;
  const place = step.transport ?? step.runs_on?.toUpperCase();
  const parts = [
    make("span", "name", step.name),
    make("span", "place", dotted([step.name !== step.type && step.type, place, isShared && "shared"])),
    make("span", "format", step.skipped ? "skipped for this stream" : step.output ? frameFormat(step.output) : "–"),
    make("span", "rate", `${figure(step.frames_per_s)} frames/s`),
    make("span", "load", `${percent(step.load)} busy`),
  ];
  if (limit?.saturated && limit.steps.includes(step.name)) parts.push(make("span", "flag", "Bottleneck"));
  return parts;
}

/**
 * The named output that a step takes, the fields and outputs that it adds, and its changed keys.
 * @param {Step} step
 * @param {Step[]} steps
 * @param {HeldChange[]} changes
 */
function notesOn(step, steps, changes) {
  /** @type {(kind: string, lead: string, text: string) => HTMLElement} */
  const note = (kind, lead, text) => make("span", `note ${kind}`, make("b", "", lead), " ", make("span", "", text));
  const earlier = new Set(steps.find(({ name }) => name === step.from)?.fields?.map(({ name }) => name));
  const fields = (step.fields ?? []).map(({ name }) => name).filter((name) => !earlier.has(name));
  const own = changes.filter(({ key, replaced_at }) => replaced_at === undefined && key.startsWith(`${step.name}.`));
  return [
    ...(step.from_output ? [note("output", "takes", `${step.from}.${step.from_output}`)] : []),
    ...Object.entries(step.second_inputs ?? {}).map(([key, input]) => note("output", key, input)),
    ...(fields.length > 0 ? [note("", "fields", someOf(fields))] : []),
    ...Object.entries(step.outputs ?? {}).map(([name, format]) => note("output", `.${name}`, frameFormat(format))),
    ...own.map(({ key, value, from_frame }) =>
      note("", `${key.slice(step.name.length + 1)}: ${value}`, `from frame ${count(from_frame)}`),
    ),
  ];
}

export class Diagram {
  /** @type {Map<string, HTMLElement>} */
  #boxes = new Map();
  /** @type {Step[]} */
  #steps = [];
  #arrows = document.createElementNS(SVG, "path");
  #outputArrows = document.createElementNS(SVG, "path");
  #root;
  #onChoice;

  /**
   * @param {HTMLElement} root
   * @param {(step: string) => void} onChoice
   */
  constructor(root, onChoice) {
    this.#root = root;
    this.#onChoice = onChoice;
    this.#outputArrows.classList.add("output");
    new ResizeObserver(() => this.#drawArrows()).observe(root);
  }

  /**
   * @param {Step[]} steps
   * @param {?Limit} limit
   * @param {HeldChange[]} changes
   */
  show(steps, limit, changes) {
    /** @param {Step[]} all */
    const shapeOf = (all) => JSON.stringify(all.map(({ name, from }) => [name, from]));
    const isNew = shapeOf(steps) !== shapeOf(this.#steps);
    this.#steps = steps;
    if (isNew) this.#build();
    for (const step of steps) {
      const box = this.#box(step.name);
      setChildren(box.children[0], ...contentsOf(step, limit));
      setChildren(box.children[2], ...notesOn(step, steps, changes));
      box.classList.toggle("skipped", step.skipped);
      box.classList.toggle("warn", box.querySelector(".flag") !== null);
      box.style.setProperty("--load", String(step.load));
      box.title = step.group && step.group !== step.name ? `Timed together: ${step.group}` : "";
    }
    this.#drawArrows();
  }

  /** @param {string} chosen */
  select(chosen) {
    for (const [name, box] of this.#boxes) box.setAttribute("aria-pressed", String(name === chosen));
  }

  /** @param {string} name */
  #box(name) {
    return /** @type {HTMLElement} */ (this.#boxes.get(name));
  }

  #build() {
    this.#boxes.clear();
    for (const [name, { depth, branch }] of layOut(this.#steps)) {
      const box = make("button", "step", make("span", "facts"), make("span", "bar"), make("span", "notes"));
      box.style.setProperty("--depth", String(depth));
      box.style.setProperty("--branch", String(branch));
      box.addEventListener("click", () => this.#onChoice(name));
      this.#boxes.set(name, box);
    }
    const sheet = document.createElementNS(SVG, "svg");
    sheet.append(this.#outputArrows, this.#arrows);
    this.#root.replaceChildren(sheet, ...this.#boxes.values());
  }

  #drawArrows() {
    const goesAcross = getComputedStyle(this.#root).getPropertyValue("--flow").trim() === "across";
    /** @param {Step[]} steps */
    const pathTo = (steps) =>
      steps.map(({ name, from }) => from && arrow(this.#box(from), this.#box(name), goesAcross)).join(" ");
    this.#arrows.setAttribute("d", pathTo(this.#steps.filter((step) => !step.from_output)));
    this.#outputArrows.setAttribute("d", pathTo(this.#steps.filter((step) => step.from_output)));
  }
}
