// Elements that several kinds of result use.

import { createElement, createParagraph } from "../common/dom.js";
import { formatPercent, formatSentence } from "../common/format.js";
import { formatMessage, MULTIPLE_SPEAKERS_ADVICE } from "../common/messages.js";

/** `decision` is the API's value, and selects the color. */
export const renderHeadline = (text, decision = "") => createParagraph(text, `headline ${decision}`);

/** Render each distinct warning of `result` whose code is not in `excludedCodes`. */
export function renderWarnings({ warnings = [], warning_codes = [], warning_parameters = [] }, excludedCodes = []) {
  const texts = warnings
    .map((detail, index) => ({ detail, code: warning_codes[index], parameters: warning_parameters[index] }))
    .filter(({ code }) => !excludedCodes.includes(code))
    .map(formatMessage);
  return [...new Set(texts)].map((text) => createParagraph(text, "warning"));
}

export const renderMultipleSpeakersAdvice = () => createParagraph(formatSentence(MULTIPLE_SPEAKERS_ADVICE));

export const renderOutOfDomainWarning = (quality, subject) => quality?.familiar === false &&
  createParagraph(`${subject} is unlike most audio that voxllr was calibrated on. Treat the result with care.`, "warning");

/** Render `rows` of `{name, posterior, llr}`. The bars are <div>s, since <progress> cannot be styled portably. */
export function renderRanking(nameHeader, rows) {
  const createHeader = (text, properties) => createElement("th", { scope: "col", ...properties }, text);
  const createBar = (fraction) => createElement("div", { className: "bar" }, createElement("div", { style: { width: `${100 * fraction}%` } }));
  return createElement("table", { className: "ranking" },
    createElement("tr", {}, createHeader(nameHeader), createHeader("Probability", { colSpan: 2 }), createHeader("LLR", { title: "Log-likelihood ratio" })),
    ...rows.map(({ name, posterior, llr }) => createElement("tr", {},
      createElement("th", { scope: "row" }, name),
      ...[createBar(posterior), formatPercent(posterior), llr?.toFixed(1)].map((content) => createElement("td", {}, content)))));
}
