// The Live panel: streams the microphone and shows each update.

import { createElement, createParagraph, getById } from "../common/dom.js";
import { apiKeyChanged, storeChanged } from "../common/events.js";
import { formatDuration } from "../common/format.js";
import { ResultView } from "../common/result-view.js";
import { StreamClient } from "../common/stream.js";
import { IgnoreControl } from "../controls/ignore.js";
import { Microphone } from "../recording/microphone.js";
import { renderIdentificationResult } from "../results/identification.js";
import { renderLanguageResult } from "../results/language.js";
import { renderVerificationResult } from "../results/verification.js";

const SIDE_NAMES = { enroll: "The enrollment", test: "The last voice heard" };

const createHeading = (text) => createElement("h2", {}, text);

function renderLanguageUpdate({ language, seconds }) {
  const scope = `For the first ${formatDuration(seconds)} of the stream.`;
  return [createHeading("Language"), ...renderLanguageResult(language), createParagraph(scope, "muted")];
}

/** A stream's speaker result is for the most recent voice, not for all of the audio. */
function renderSpeakerUpdate({ identify, verify }, speakerId) {
  const speechSeconds = identify ? identify.speech_seconds : verify.test_speech_seconds;
  const scope = `For the last voice heard only, from ${formatDuration(speechSeconds)} of its speech.`;
  return [
    createHeading(identify ? "Speaker" : `Is it ${speakerId}?`),
    ...(identify ? renderIdentificationResult(identify, { isLive: true }) : renderVerificationResult(verify, SIDE_NAMES, { isLive: true })),
    (identify ?? verify).status === "ok" && createParagraph(scope, "muted"),
  ];
}

function renderStreamEnd({ seconds, isServerShutdown }) {
  const duration = formatDuration(seconds);
  if (!isServerShutdown) return createParagraph(`Stopped after ${duration}.`, "muted");
  return createParagraph(`The server shut down after ${duration}. Later audio was not scored. Press Listen when it is back.`, "warning");
}

export function initLivePanel() {
  const taskSelect = getById("live-task");
  const groupInput = getById("live-group");
  const speakerInput = getById("live-speaker");
  const listenButton = getById("listen");
  const statusView = new ResultView(getById("live-status"));
  const languageView = new ResultView(getById("live-language-result"));
  const speakerView = new ResultView(getById("live-speaker-result"));
  const ignoreControl = new IgnoreControl("live-ignore", { allowFile: false });
  let microphone = null; // set from the start of a stream until it has closed
  let displayController = new AbortController(); // aborted when the current stream's results must not be shown

  function buildQuery() {
    const taskFields = {
      language: {},
      identify: { identify: true, group: groupInput.value.trim() },
      verify: { speaker: speakerInput.value.trim() },
    };
    return { ...taskFields[taskSelect.value], ignore: ignoreControl.getValue() };
  }

  function showUpdate(update, query) {
    if (update.language) languageView.setContent(...renderLanguageUpdate(update));
    if (update.identify || update.verify) speakerView.setContent(...renderSpeakerUpdate(update, query.speaker));
  }

  function discardResults() {
    displayController.abort();
    displayController = new AbortController();
    for (const view of [statusView, languageView, speakerView]) view.clear();
  }

  function setListening(isListening) {
    listenButton.textContent = isListening ? "Stop" : "Listen";
    listenButton.classList.toggle("active", isListening);
    getById("live-settings").disabled = isListening;
  }

  /** Resolve to the value of `StreamClient.closed`, or to undefined if stopped before the microphone opened. */
  async function streamMicrophone(source, signal) {
    const query = buildQuery();
    let client;
    await source.capture({
      onOpen(sampleRate) {
        client = new StreamClient(sampleRate, query, (update) => signal.aborted || showUpdate(update, query));
        client.closed.catch(() => {}).then(() => source.stop());
        statusView.setContent(createParagraph("Listening. Results come after a second or two of speech.", "muted"));
      },
      onSamples: (block) => client.send(block),
    });
    if (!signal.aborted) statusView.setContent(createParagraph("Finishing…", "muted"));
    client?.sendEnd();
    return client?.closed;
  }

  async function toggleListening() {
    if (microphone) return microphone.stop();
    microphone = new Microphone();
    discardResults();
    const { signal } = displayController;
    setListening(true);
    try {
      const streamEnd = await streamMicrophone(microphone, signal);
      if (!signal.aborted) statusView.setContent(streamEnd && renderStreamEnd(streamEnd));
    } catch (error) {
      if (!signal.aborted) statusView.showError(error, toggleListening);
    }
    microphone = null;
    setListening(false);
  }

  function showTaskInputs() {
    groupInput.parentElement.hidden = taskSelect.value !== "identify";
    speakerInput.parentElement.hidden = taskSelect.value !== "verify";
    speakerInput.required = taskSelect.value === "verify";
  }

  taskSelect.onchange = showTaskInputs;
  showTaskInputs();
  getById("live-form").onsubmit = toggleListening;
  storeChanged.subscribe(() => speakerView.clear());
  apiKeyChanged.subscribe(() => {
    microphone?.stop();
    discardResults();
  });
}
