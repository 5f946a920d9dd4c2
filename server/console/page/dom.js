// Small helpers. Text reaches the page only as text nodes.

/** The most characters of one text that the page shows. */
export const maxText = 100_000;

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {T}
 */
export const find = (selector, within = document) => /** @type {T} */ (within.querySelector(selector));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Sets text and colour. It leaves unchanged text alone, which keeps a selection.
 * @param {HTMLElement} target
 * @param {string} text
 * @param {string} [tone]
 */
export function show(target, text, tone) {
  if (text.length > maxText) text = `${text.slice(0, maxText)}\n… The rest is in \`sideclaw tasks get\`.`;
  if (target.textContent !== text) target.textContent = text;
  if (tone !== undefined) target.dataset.tone = tone;
}

/** @type {WeakMap<HTMLElement, string>} */
const filledWith = new WeakMap();

/**
 * Gives target a child for each item, unless it shows these items already.
 * @template T
 * @param {HTMLElement} target
 * @param {T[]} items
 * @param {(item: T) => Node} make
 */
export function fill(target, items, make) {
  const key = JSON.stringify(items);
  if (filledWith.get(target) !== key) target.replaceChildren(...items.map(make));
  filledWith.set(target, key);
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}
