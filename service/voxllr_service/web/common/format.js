// Formatting of numbers, times and names.

const languageNames = new Intl.DisplayNames(["en"], { type: "language" });
const listFormat = new Intl.ListFormat("en");
const dateTimeFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

export function formatLanguage(code) {
  try {
    return code === "other" ? "Another language" : languageNames.of(code);
  } catch {
    return code; // not BCP 47: a custom label of an adapted bundle
  }
}

/** Format `probability` as a percentage that is never rounded to 0% or 100%. */
export function formatPercent(probability) {
  if (probability > 0.999) return "> 99.9%";
  return probability < 0.001 ? "< 0.1%" : `${(100 * probability).toFixed(1)}%`;
}

export const computeSigmoid = (logOdds) => 1 / (1 + Math.exp(-logOdds));

/** Format exp(|`llr`|) to two significant digits. */
export const formatLikelihoodRatio = (llr) => Number(Math.exp(Math.abs(llr)).toPrecision(2)).toLocaleString("en");

/** Format an offset in a recording, such as 1:02.5. */
export function formatTimestamp(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const formatTimeRange = ({ start, end }) => `${formatTimestamp(start)} to ${formatTimestamp(end)}`;

export const formatDuration = (seconds) => `${seconds.toFixed(1)} s`;

export const formatDateTime = (isoString) => dateTimeFormat.format(new Date(isoString));

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatList = (items) => listFormat.format(items);

/** Append a period, and capitalize `text` unless it starts with a file name. */
export const formatSentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/\.?$/, ".");
