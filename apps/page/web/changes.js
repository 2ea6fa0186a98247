// Which changes of live keys the page tells of, and how long each has held.

/** @typedef {import("./types.js").Change & {replaced_at?: number}} HeldChange */

/** As many as the service lists for a running stream. */
const MOST_CHANGES = 20;

/**
 * The running stream's, or else the last one's, newest first.
 * @param {import("./types.js").Status} status
 * @returns {HeldChange[]}
 */
export function changesIn({ stream, last_report }) {
  const changes = ((stream ?? last_report)?.changes ?? []).slice(-MOST_CHANGES);
  const held = changes.map((change, index) => ({
    ...change,
    replaced_at: changes.slice(index + 1).find(({ key }) => key === change.key)?.from_frame,
  }));
  return held.reverse();
}
