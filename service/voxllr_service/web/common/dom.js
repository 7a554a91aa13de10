// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.

const OBJECT_URL_LIFETIME_MS = 60_000;

export const getById = (id) => document.getElementById(id);

/** Falsy `children` are skipped, so that `condition && child` is a valid argument. */
export function createElement(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children.filter(Boolean));
  return element;
}

export const createParagraph = (text, className = "") => createElement("p", { className }, text);

export const createRow = (...children) => createElement("div", { className: "row" }, ...children);

export const createButton = (text, onclick, properties = {}) =>
  createElement("button", { type: "button", onclick, ...properties }, text);

export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}

/** Return a function that calls `callback` once it has not been called for `delayMs`. */
export function debounce(callback, delayMs) {
  let timerId;
  return () => {
    clearTimeout(timerId);
    timerId = setTimeout(callback, delayMs);
  };
}
