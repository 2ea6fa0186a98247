// The first rows of each table of the frame that is shown.
import { byId, make, setChildren } from "./dom.js";
import { count, counted, dotted, someOf } from "./format.js";

/** @typedef {import("./types.js").Excerpt} Excerpt */
/** @typedef {import("./types.js").Step} Step */

const DIGITS = 5;

/**
 * Writes a column's numbers with the same decimals, so that they line up.
 * @param {(?number)[]} values
 * @param {boolean} isWhole
 */
function cellsOf(values, isWhole) {
  const largest = Math.max(...values.map((value) => Math.abs(value ?? 0)));
  const decimals = largest > 0 ? Math.max(0, DIGITS - 1 - Math.floor(Math.log10(largest))) : 0;
  return values.map((value) => {
    if (value === null) return "–";
    if (isWhole && Number.isSafeInteger(value)) return count(value);
    // Those decimals would hide a value that is far below the largest.
    const isFaint = value !== 0 && (largest < 1e-3 || Math.abs(value) < 10 ** -decimals);
    if (isFaint || largest >= 1e7) return value.toExponential(DIGITS - 1).replace("+", "");
    return value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  });
}

/**
 * @param {Excerpt} excerpt
 * @param {import("./types.js").Column[]} declared
 */
function tableOf({ columns }, declared) {
  const heads = columns.map(({ name, unit }) => make("th", "number", unit ? `${name} (${unit})` : name));
  const cells = columns.map(({ name, values }) => {
    const dtype = declared.find((column) => column.name === name)?.dtype;
    return cellsOf(values, !dtype?.startsWith("f"));
  });
  const rows = (cells[0] ?? []).map((_, row) => make("tr", "", ...cells.map((all) => make("td", "number", all[row]))));
  return make("table", "", make("tr", "", ...heads), ...rows);
}

/**
 * @param {Excerpt} excerpt
 * @param {import("./types.js").Column[]} declared
 */
function describe({ rows, columns }, declared) {
  const shown = columns[0]?.values.length ?? rows;
  const absent = declared.map(({ name }) => name).filter((name) => !columns.some((column) => column.name === name));
  return dotted([
    shown < rows ? `the first ${count(shown)} of ${count(rows)} rows` : counted(rows, "row"),
    absent.length > 0 && `without ${someOf(absent)}`,
  ]);
}

/** @type {(excerpt: Excerpt, step: Step) => import("./types.js").Format | undefined} */
const formatOf = ({ name }, step) =>
  name === step.name ? step.output : step.outputs?.[name.slice(step.name.length + 1)];

/**
 * @param {Excerpt[]} excerpts
 * @param {Step} [step] Whose they are.
 */
export function showExcerpts(excerpts, step) {
  const root = byId("excerpts");
  // A frame only refills the boxes, which so keep their scroll positions.
  const names = JSON.stringify(excerpts.map(({ name }) => name));
  if (root.dataset.names !== names) {
    root.dataset.names = names;
    root.replaceChildren(...excerpts.map(() => make("figure", "", make("figcaption", ""), make("div", "rows"))));
  }
  excerpts.forEach((excerpt, index) => {
    const [title, rows] = /** @type {HTMLElement[]} */ ([...root.children[index].children]);
    const declared = (step && formatOf(excerpt, step))?.columns ?? [];
    setChildren(title, make("strong", "", excerpt.name), " ", describe(excerpt, declared));
    setChildren(rows, tableOf(excerpt, declared));
    // It never shrinks, or the page would jump with each frame.
    rows.style.setProperty("--rows", String(Math.max(excerpt.rows, Number(rows.style.getPropertyValue("--rows")))));
  });
}
