// The changed keys, the links, the ledger and the recent streams.
import { changesIn } from "./changes.js";
import { byId, make, setChildren, setText } from "./dom.js";
import { count, droppedIn, duration, figure, frameFormat, percent } from "./format.js";

/** @typedef {import("./types.js").Status} Status */
/** @typedef {import("./types.js").Ledger & {unknown?: number}} Ledger */
/** @typedef {{cells: (Node | string)[], tone?: string}} Row */

/** @type {Record<string, string>} */
const STATUS_TONES = { ok: "good", failed: "bad" };

/** @param {string} text It may be of any length. */
const wrapped = (text) => make("span", "text", text);

/**
 * @param {string} id
 * @param {string[]} heads One that begins with # is of numbers.
 * @param {Row[]} rows
 * @param {string} ifEmpty
 */
function showTable(id, heads, rows, ifEmpty = "") {
  if (rows.length === 0) return setChildren(byId(id), make("p", "quiet", ifEmpty));
  const kinds = heads.map((head) => (head.startsWith("#") ? "number" : ""));
  const top = make("tr", "", ...heads.map((head, column) => make("th", kinds[column], head.replace("#", ""))));
  const body = rows.map(({ cells, tone }) =>
    make("tr", tone ?? "", ...cells.map((cell, column) => make("td", kinds[column], cell))),
  );
  setChildren(byId(id), make("table", "", top, ...body));
}

/** @param {Status} status */
function showChanges(status) {
  const rows = changesIn(status).map(({ key, value, from_frame, replaced_at }) => ({
    cells: [wrapped(key), wrapped(value), count(from_frame), replaced_at === undefined ? "–" : count(replaced_at)],
    tone: replaced_at === undefined ? "" : "quiet",
  }));
  byId("changes-card").hidden = rows.length === 0;
  setText(byId("changes-of"), status.stream ? "in this stream" : "in the last stream");
  showTable("changes", ["Key", "Value", "#From frame", "#Replaced at frame"], rows);
}

/** @param {Status} status */
function showLinks({ steps, stream }) {
  const rows = steps.flatMap(({ name, transport, data_path, gbit_s, credit_wait }) => {
    if (!transport) return [];
    const link = stream?.links[name];
    const peers = (link?.peers ?? []).map((peer) =>
      make("div", "", make("span", `pill ${peer.connected ? "good" : "bad"}`, peer.name), wrapped(peer.error ?? "")),
    );
    const who = peers.length > 0 ? make("div", "", ...peers) : "–";
    const figures = [figure(gbit_s), percent(credit_wait ?? 0), count(link?.reconnects ?? 0)];
    return [{ cells: [name, transport, data_path ?? "", who, ...figures] }];
  });
  const heads = ["Step", "Transport", "Data path", "Peers", "#Gbit/s carried", "#Out of credits", "#Reconnects"];
  showTable("links", heads, rows, "No frames have come or gone by a link.");
}

/** @param {Status} status */
function showLedger({ stream, frames, recent }) {
  const latest = stream?.frames ?? recent[0]?.frames;
  /** @type {(label: string, read: (ledger: Ledger) => number | undefined, tone?: string) => Row} */
  const row = (label, read, tone) => ({
    cells: [wrapped(label), latest ? count(read(latest) ?? 0) : "–", count(read(frames) ?? 0)],
    tone,
  });
  const drops = Object.keys(frames.dropped).map((why) => row(`Dropped: ${why}`, (one) => one.dropped[why], "bad"));
  showTable("ledger", ["Frames", stream ? "#This stream" : "#Last stream", "#All streams"], [
    row("Offered", (one) => one.offered),
    row("Completed", (one) => one.completed),
    ...(drops.length > 0 ? drops : [row("Dropped", droppedIn)]),
    row("In flight", (one) => one.in_flight),
    ...(frames.unknown > 0 ? [row("In flight when a stream failed", (one) => one.unknown, "bad")] : []),
  ]);
}

/** @param {Status} status */
function showRecent({ recent }) {
  const rows = recent.map(({ started_ms, stream, status, error, frames, frames_per_s, active_s, limit }) => ({
    cells: [
      new Date(started_ms).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }),
      wrapped(stream.name),
      make("span", `pill ${STATUS_TONES[status] ?? ""}`, status),
      frameFormat(stream),
      count(frames.completed),
      count(droppedIn(frames)),
      figure(frames_per_s),
      duration(active_s),
      wrapped(error ?? (limit?.saturated ? `limited by ${limit.steps.join(" + ")}` : "")),
    ],
  }));
  const heads = ["Began", "Name", "Status", "Frames", "#Completed", "#Dropped", "#Frames/s", "#Took", "Note"];
  showTable("recent", heads, rows, "No stream has ended yet.");
}

/** @param {Status} status */
export function showTables(status) {
  showChanges(status);
  showLinks(status);
  showLedger(status);
  showRecent(status);
}
