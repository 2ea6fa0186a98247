// How the page asks the service, which it does only by GET.
import { tokenHeaders } from "./token.js";

/** Longer than the service gives a client. */
const PATIENCE_MS = 6000;

/**
 * @param {string} path
 * @param {AbortController} control
 */
export function ask(path, control = new AbortController()) {
  setTimeout(() => control.abort(), PATIENCE_MS);
  return fetch(path, { signal: control.signal, headers: tokenHeaders() });
}

/**
 * Does `work` for ever, but not while the page is hidden: nobody is watching then.
 * @param {number} pauseMs
 * @param {() => Promise<void>} work
 */
export async function repeat(pauseMs, work) {
  for (;;) {
    if (!document.hidden) await work().catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
