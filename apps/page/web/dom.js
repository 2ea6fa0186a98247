// Text enters the page only through here, and only ever as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * Leaves text that is the same alone, so that it can be selected.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * The same for children.
 * @param {Element} element
 * @param {...(Node | string)} children
 */
export function setChildren(element, ...children) {
  const draft = /** @type {Element} */ (element.cloneNode());
  draft.append(...children);
  if (!draft.isEqualNode(element)) element.replaceChildren(...draft.childNodes);
}
