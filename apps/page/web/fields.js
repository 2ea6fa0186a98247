// The fields of the frame that is shown.
import { byId, make, setChildren } from "./dom.js";
import { figure } from "./format.js";

/** @typedef {import("./types.js").FieldValue} FieldValue */

const DIGITS = 7;

/** @param {FieldValue} field */
function textOf({ dtype, value }) {
  if (dtype !== "f64") return BigInt(value).toLocaleString("en-US");
  return Number.isFinite(Number(value)) ? figure(Number(value), DIGITS) : value;
}

/** @param {FieldValue[]} fields */
export function showFields(fields) {
  const entries = fields.map((field) => {
    const value = Object.assign(make("b", "", textOf(field)), { title: field.value });
    return make("div", "", make("dt", "", field.name), make("dd", "", value, field.unit && ` ${field.unit}`));
  });
  setChildren(byId("fields"), ...entries);
}
