// Numbers and facts as text.

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * @param {number} value
 * @param {number} digits
 */
export function figure(value, digits = 3) {
  const size = Math.abs(value);
  if (size !== 0 && (size >= 1e7 || size < 1e-3)) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return size >= 10 ** digits ? count(value) : value.toLocaleString("en-US", { maximumSignificantDigits: digits });
}

/** @param {number} value */
export const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {number} seconds
 * @returns {[string, string]} The figure and its unit.
 */
export function latency(seconds) {
  if (seconds < 1e-3) return [figure(seconds * 1e6), "µs"];
  return seconds < 1 ? [figure(seconds * 1e3), "ms"] : [figure(seconds), "s"];
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 100) return `${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {import("./types.js").Axis} axis */
export const unitOf = ({ unit }) => unit.replace("angstrom", "Å");

/** @param {import("./types.js").Format} format */
export function frameFormat(format) {
  if (format.columns) return `table of ${counted(format.columns.length, "column")}`;
  return `${format.shape.join(" × ")} ${format.dtype}${format.compression ? ` ${format.compression}` : ""}`;
}

/** @param {import("./types.js").Ledger} ledger */
export const droppedIn = (ledger) => Object.values(ledger.dropped).reduce((sum, frames) => sum + frames, 0);

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).trim().replace(/\.?$/, ".");

/**
 * @param {string[]} names
 * @param {number} most
 */
export const someOf = (names, most = 4) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

/** @param {unknown[]} facts Those that are empty are left out. */
export const dotted = (facts) => facts.filter(Boolean).join(" · ");
