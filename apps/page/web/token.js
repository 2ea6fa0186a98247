// The service's token, if it wants one. It is kept for this tab alone, and never put in an address.
import { byId } from "./dom.js";

const KEY = "framewire-token";
const input = /** @type {HTMLInputElement} */ (byId("token"));

/** @returns {Record<string, string>} */
export function tokenHeaders() {
  const token = sessionStorage.getItem(KEY);
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/**
 * For when the service has refused a request. Resolves once the user has given a token.
 * @returns {Promise<void>}
 */
export function askForToken() {
  const form = byId("token-form");
  byId("token-refused").hidden = !sessionStorage.getItem(KEY);
  sessionStorage.removeItem(KEY);
  form.hidden = false;
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      // A header cannot hold other characters, and no token has them.
      sessionStorage.setItem(KEY, input.value.trim().replace(/[^!-~]/g, "%") || "%");
      input.value = "";
      form.hidden = true;
      resolve();
    };
  });
}
