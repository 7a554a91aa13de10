// Text for errors and warnings, selected by `code`. The server's messages name API fields, and these name controls.
// A code that is not listed here is shown with the server's message.

import { formatCount, formatDuration, formatList, formatPercent, formatSentence } from "./format.js";

const READ_OPTIONS = "under “How to read the file”";
const PARTY_COUNT_CONTROL = `“People who speak” ${READ_OPTIONS}`;

export const MULTIPLE_SPEAKERS_ADVICE = `choose a party, or an excerpt with one voice. If it is one person, set ${PARTY_COUNT_CONTROL} to 1`;

function formatIgnoredVoice({ speaker, group }) {
  if (!speaker) return "a voice in the file to leave out";
  return group ? `${speaker} of ${group}` : speaker;
}

const formatParty = ({ party, speech_seconds }) => `${party ? `party ${party}` : "a voice"} (${formatDuration(speech_seconds)})`;

/** For failures that the page detects itself. */
const CLIENT_MESSAGES = {
  server_unreachable: () => "the server cannot be reached",
  request_interrupted: () => "the server is running, but the connection closed before its answer arrived",
  stream_not_opened: () => "the stream could not be opened. The server is down, or a proxy does not pass WebSockets",
  stream_disconnected: () => "the connection to the server was lost",
  stream_shutdown: () => "the server shut down before its final result",
};

export const SERVER_MESSAGES = {
  // Access
  key_required: () => "this needs an API key. Enter one at the top of the page",
  invalid_key: () => "the API key is wrong or revoked. Enter a valid one at the top of the page",
  role_forbidden: ({ role }) => (role === "score"
    ? "this key may score recordings, but not list, enroll or delete speakers"
    : `a key with the role ${role} cannot be used on this page`),
  server_stopping: () => "the server is shutting down",

  // Decoding
  unknown_container: () => `the file is not audio in a known format, or its header is damaged. If it has no header, choose its coding ${READ_OPTIONS}`,
  empty_time_range: ({ seconds }) => `the excerpt is empty: the audio lasts ${formatDuration(seconds)}`,
  tracks_not_read: ({ track, track_count }) => `only audio track ${track} of ${track_count} was read. “Audio track” ${READ_OPTIONS} chooses another`,
  sample_rate_assumed: () => `the sample rate was assumed to be 8000 Hz. If it is not, give the coding and the sample rate ${READ_OPTIONS}`,
  encoding_mismatch: ({ encoding, detected_encoding, detected_channels }) => (encoding === detected_encoding
    ? `the audio appears to have ${detected_channels} channels, so results are unreliable. Set “Channels” ${READ_OPTIONS}`
    : `the audio appears to be ${detected_encoding}, not ${encoding}, so results are unreliable. Check its coding ${READ_OPTIONS}`),
  sample_rate_mismatch: ({ sample_rate, estimated_sample_rate }) =>
    `the speech sounds as if its sample rate were ${estimated_sample_rate} Hz, not ${sample_rate} Hz, so results are unreliable`,
  unknown_language: ({ language, languages }) => `this server does not know the language “${language}”. It knows ${languages.join(", ")}`,

  // Parties
  channel_required: () => "the channels have different people. Choose a party or a channel",
  multiple_parties: ({ parties }) => `${parties.length} people speak`,
  multiple_speakers: () => `more than one person speaks, so ${MULTIPLE_SPEAKERS_ADVICE}`,
  party_not_found: ({ party, party_count }) => `party ${party} is not among the ${party_count} found. If more speak, set ${PARTY_COUNT_CONTROL}`,
  too_few_parties: ({ channel_count }) => `each of ${channel_count} channels has its own party, so ${PARTY_COUNT_CONTROL} must be at least ${channel_count}`,
  ambiguous_party_count: () => `it is not known which channel has several people. Choose a channel, or clear ${PARTY_COUNT_CONTROL}`,
  invalid_party_count: () => `the number of ${PARTY_COUNT_CONTROL} is out of range`,

  // Ignored voices
  party_ignored: (parameters) => `${formatParty(parameters)} was left out: it matches ${formatIgnoredVoice(parameters)}`,
  party_possibly_ignored: (parameters) =>
    `${formatParty(parameters)} was not left out, though it is ${formatIgnoredVoice(parameters)} with a probability of ${formatPercent(parameters.posterior)}`,
  ignored_voice_not_separated: () => "a voice to leave out is probably mixed with the other. Choose an excerpt with one voice",
  all_speech_ignored: () => "all of the speech was left out",
  ignore_insufficient_speech: () => "the file to leave out has too little speech",
  too_many_ignored_voices: ({ voice_count }) =>
    `among ${formatCount(voice_count, "voice")} to leave out, none can be recognized. Choose a smaller group, or the speaker`,

  // Decisions
  shared_audio_excluded: () => "both sides contain some of the same audio. It was set aside, and the result is for the rest",
  enrollment_audio_repeated: ({ speakers }) => `the recording repeats enrollment audio of ${formatList(speakers)}, which is no new evidence about them`,
  multiple_matches: ({ speakers }) => `one voice matches ${formatList(speakers)}. They are one person, or sound alike`,
  same_unreachable: ({ threshold, max_llr }) =>
    `no recording could match here: that takes an LLR of ${threshold.toFixed(1)}, and this server gives at most ${max_llr.toFixed(1)}`,
  different_unreachable: ({ threshold, min_llr }) =>
    `no recording could be rejected here: that takes an LLR below ${threshold.toFixed(1)}, and this server gives at least ${min_llr.toFixed(1)}`,

  // Enrollment
  speaker_exists: ({ speaker }) => `“${speaker}” is already enrolled`,
  enroll_again: ({ speaker, group }) => `this server cannot score the enrollment of ${speaker ?? `a member of ${group}`}. Replace it with a new recording`,
  insufficient_speech: ({ speech_seconds, min_seconds, warning_codes }) => (warning_codes.includes("all_speech_ignored")
    ? "all of the speech was left out"
    : `there is too little speech: ${formatDuration(speech_seconds)}, where ${formatDuration(min_seconds)} is needed`),
  mixed_enrollment: ({ llr }) => `this recording does not sound like the enrolled speaker (LLR ${llr.toFixed(1)})`,
};

/** Format an error or a warning. `detail` is the server's message, which already starts with any `file_name`. */
export function formatMessage({ code, parameters = {}, detail }) {
  const formatText = CLIENT_MESSAGES[code] ?? SERVER_MESSAGES[code];
  if (!formatText) return formatSentence(detail);
  const text = formatText(parameters);
  return parameters.file_name ? `${parameters.file_name}: ${text}.` : formatSentence(text);
}
