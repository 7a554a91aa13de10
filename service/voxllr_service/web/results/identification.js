// Rendering of a /v1/identify response. The headline names only the speakers in the server's `matches`.

import { createParagraph } from "../common/dom.js";
import { formatCount, formatLikelihoodRatio, formatList } from "../common/format.js";
import { renderHeadline, renderMultipleSpeakersAdvice, renderOutOfDomainWarning, renderRanking, renderWarnings } from "./components.js";

const STATUS_HEADLINES = {
  insufficient_speech: "Too little speech",
  multiple_speakers: "More than one voice",
  shared_audio: "The same audio as an enrollment",
};
const ANY_PARTY_NOTE = "Each LLR is for any party: it averages the likelihood ratios of those that were scored. " +
  "Each party can be a different speaker, so the probabilities may add up to more than 100%.";

const hasParty = (candidate, result) => candidate.party && result.parties.length > 1;

/** State the LLR of `candidate`, which must be positive. */
function formatEvidence(candidate, result) {
  const name = hasParty(candidate, result) ? `${candidate.id} (party ${candidate.party})` : candidate.id;
  return `The recording is ${formatLikelihoodRatio(candidate.llr)} times more likely if ${name} speaks in it than if not.`;
}

function renderDecision(result) {
  const { decision, matches, speakers: [closest], enrolled, threshold } = result;
  const searchSize = `${formatCount(enrolled, "speaker")} ${enrolled === 1 ? "was" : "were"} searched.`;
  if (decision === "same") {
    return [
      renderHeadline(`${matches.length > 1 ? "Matches" : "Match"}: ${formatList(matches.map(({ id }) => id))}`, decision),
      createParagraph([...matches.map((match) => formatEvidence(match, result)), searchSize].join(" ")),
    ];
  }
  const headline = renderHeadline(decision === "different" ? "No match" : "Inconclusive", decision);
  if (!(closest?.llr > 0)) return [headline, createParagraph(`${searchSize} The evidence favors none of them.`)];
  const shortfall = closest.llr < threshold
    ? `That is too weak to name them: the LLR is ${closest.llr.toFixed(1)}, and this search needs ${threshold.toFixed(1)}.`
    : "Nobody is named.";
  return [headline, createParagraph(`${formatEvidence(closest, result)} ${shortfall} ${searchSize}`)];
}

function renderCandidates(result) {
  const rows = result.speakers.map((candidate) => ({
    name: hasParty(candidate, result) ? `${candidate.id}, party ${candidate.party}` : candidate.id,
    posterior: candidate.posterior,
    llr: candidate.status === "ok" ? candidate.llr : undefined, // Any other status means that it was not scored.
  }));
  rows.push({ name: "None of those searched", posterior: result.nobody_posterior });
  return renderRanking("Speaker", rows.toSorted((left, right) => right.posterior - left.posterior));
}

/** `isAnyParty` is whether the request had `party=any`. */
export function renderIdentificationResult(result, { isAnyParty = false, isLive = false } = {}) {
  const omissions = [
    result.pending && `Not searched: ${formatCount(result.pending, "speaker")} whom the server is still preparing.`,
    result.enrol_again && `Not searched: ${formatCount(result.enrol_again, "speaker")} who must be enrolled again.`,
  ].filter(Boolean).map((text) => createParagraph(text, "warning"));
  if (!result.enrolled) return [renderHeadline(omissions.length ? "No speaker can be searched" : "No speakers are enrolled yet"), ...omissions];

  const warnings = [...renderWarnings(result, ["multiple_parties"]), ...omissions]; // The status already states that one.
  if (result.status !== "ok") {
    const needsAdvice = result.status === "multiple_speakers" && !isLive;
    return [renderHeadline(STATUS_HEADLINES[result.status]), needsAdvice && renderMultipleSpeakersAdvice(), ...warnings];
  }
  const isAveraged = isAnyParty && result.parties.length > 1;
  return [
    ...renderDecision(result),
    renderCandidates(result),
    isAveraged && createParagraph(ANY_PARTY_NOTE, "muted"),
    ...warnings,
    renderOutOfDomainWarning(result.quality, "This recording"),
  ];
}
