// Rendering of a /v1/language response.

import { createParagraph } from "../common/dom.js";
import { formatDuration, formatLanguage } from "../common/format.js";
import { renderHeadline, renderRanking, renderWarnings } from "./components.js";

const MAX_ROW_COUNT = 5;

export function renderLanguageResult(result) {
  if (result.status !== "ok") return [renderHeadline("Too little speech"), ...renderWarnings(result)];
  const rows = result.scores.slice(0, MAX_ROW_COUNT).map((score) => ({ ...score, name: formatLanguage(score.language) }));
  const durations = (result.spoken ?? []).map(({ language, seconds }) => `${formatLanguage(language)} for ${formatDuration(seconds)}`);
  return [
    renderHeadline(formatLanguage(result.language)),
    durations.length > 1 && createParagraph(`More than one language is spoken: ${durations.join(", ")}.`),
    renderRanking("Language", rows),
    ...renderWarnings(result),
  ];
}
