// Rendering of a /v1/verify response.

import { createElement, createParagraph } from "../common/dom.js";
import { computeSigmoid, formatDuration, formatLikelihoodRatio, formatPercent } from "../common/format.js";
import { renderHeadline, renderMultipleSpeakersAdvice, renderOutOfDomainWarning, renderWarnings } from "./components.js";

const DECISION_HEADLINES = { same: "Same speaker", different: "Different speakers", inconclusive: "Inconclusive" };
const MIN_SCALE_LIMIT = 10; // the LLR at each end of the scale, unless the result's is larger

function renderScale({ llr, threshold }) {
  const limit = MIN_SCALE_LIMIT * Math.ceil(Math.max(1, Math.abs(llr), Math.abs(threshold)) / MIN_SCALE_LIMIT);
  const createMarker = (className, value, text) => createElement("span", { className, style: { left: `${50 + (50 * value) / limit}%` } }, text);
  return createElement("div", { className: "scale", role: "img", ariaLabel: `LLR ${llr.toFixed(1)}, threshold ${threshold.toFixed(1)}` },
    ...[-limit, -limit / 2, 0, limit / 2, limit].map((value) => createMarker("tick", value, `${value}`)),
    createMarker("threshold", threshold, "threshold"),
    createMarker("llr", llr, `LLR ${llr.toFixed(1)}`));
}

/** Render a `status` other than `ok`. A side that could not be scored has no `quality`. */
function renderUnscoredResult(result, sideNames, isLive) {
  const unscoredSides = ["enroll", "test"].filter((side) => !result.quality[side]);
  if (result.status === "shared_audio") {
    return [renderHeadline("The same audio on both sides"), createParagraph("Shared audio is no evidence, and the rest is too little to score.")];
  }
  if (result.status === "multiple_speakers") {
    const causes = unscoredSides.map((side) => createParagraph(`${sideNames[side]} has several voices in what was scored.`));
    return [renderHeadline("More than one voice"), ...causes, !isLive && renderMultipleSpeakersAdvice()];
  }
  const causes = unscoredSides.map((side) => createParagraph(`${sideNames[side]} has ${formatDuration(result[`${side}_speech_seconds`])} of speech.`));
  return [renderHeadline("Too little speech"), ...causes];
}

function formatPartyScope({ party, parties }, testName, isAnyParty) {
  if (!isAnyParty) return `${testName} is scored on party ${party} alone.`;
  return `${testName} has ${parties.length} parties, and party ${party} is the closest. ` +
    "The LLR is for any party: it averages the likelihood ratios of those that were scored.";
}

function formatEvidence({ llr, threshold }, hypothesis) {
  const ratio = formatLikelihoodRatio(llr);
  const evidence = ratio === "1"
    ? `These recordings are about as likely whether or not ${hypothesis}.`
    : `These recordings are ${ratio} times ${llr < 0 ? "less" : "more"} likely if ${hypothesis} than if not.`;
  // With equal costs, the threshold is the negated prior log odds.
  const prior = formatPercent(computeSigmoid(-threshold));
  const posterior = formatPercent(computeSigmoid(llr - threshold));
  return `${evidence} From a prior of ${prior}, the probability of that is ${posterior}.`;
}

/** `sideNames` maps `enroll` and `test` to display names. `isAnyParty` is whether the request had `party=any`. */
export function renderVerificationResult(result, sideNames, { isAnyParty = false, isLive = false } = {}) {
  const warnings = renderWarnings(result, ["multiple_parties"]); // The status already states that one.
  if (result.status !== "ok") return [...renderUnscoredResult(result, sideNames, isLive), ...warnings];
  const hasMultipleParties = result.party && result.parties.length > 1;
  const isAveraged = hasMultipleParties && isAnyParty;
  const boundedLlr = isAveraged ? `the LLR of party ${result.party}` : "the LLR";
  return [
    renderHeadline(DECISION_HEADLINES[result.decision], result.decision),
    hasMultipleParties && createParagraph(formatPartyScope(result, sideNames.test, isAnyParty)),
    renderScale(result),
    createParagraph(formatEvidence(result, isAveraged ? "one of the parties is the known speaker" : "the speakers are the same")),
    result.decision === "inconclusive" && createParagraph("A decision needs an LLR above both 0 and the threshold, or below both."),
    result.at_bound && createParagraph(`The calibration supports no stronger evidence here, so ${boundedLlr} is capped.`, "muted"),
    ...warnings,
    renderOutOfDomainWarning(result.quality.enroll, sideNames.enroll),
    renderOutOfDomainWarning(result.quality.test, sideNames.test),
  ];
}
