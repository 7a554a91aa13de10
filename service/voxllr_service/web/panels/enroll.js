// The enrollment form of the Speakers panel. If the id exists, it offers to add to the enrollment or to replace it.

import { encodePath, sendRequest, sendStoreUpdate } from "../common/api.js";
import { createButton, createParagraph, createRow, getById } from "../common/dom.js";
import { apiKeyChanged, storeChanged } from "../common/events.js";
import { formatCount, formatDuration, formatList } from "../common/format.js";
import { ResultView } from "../common/result-view.js";
import { IgnoreControl } from "../controls/ignore.js";
import { renderWarnings } from "../results/components.js";

function renderEnrollment(speaker) {
  const contents = `${formatCount(speaker.recordings, "recording")} and ${formatDuration(speaker.speech_seconds)} of speech`;
  const groups = speaker.groups.length ? `, in ${formatList(speaker.groups)}` : "";
  return [
    createParagraph(`${speaker.id} is enrolled with ${contents}${groups}.`, "success"),
    ...renderWarnings(speaker),
  ];
}

/** Ask the user to confirm the erasure of the recordings that `speakerId` has now. */
async function confirmReplacement(speakerId, signal) {
  const { recordings: recordingCount } = await sendRequest("GET", encodePath`speakers/${speakerId}`, { signal });
  return confirm(`Erase the ${formatCount(recordingCount, "recording")} of ${speakerId}, and enroll this one instead? This cannot be undone.`);
}

export function initEnrollForm(recording) {
  const resultView = new ResultView(getById("enroll-result"));
  const idInput = getById("speaker-id");
  const groupInput = getById("enroll-group");
  const ignoreControl = new IgnoreControl("enroll-ignore", { onChange: invalidateResult });
  let isSubmitting = false;
  let isStale = false; // whether an input has changed since the last request started

  /** Remove a result or an offer whose inputs have changed. The result of a pending request is still shown. */
  function invalidateResult() {
    isStale = true;
    if (!isSubmitting) resultView.clear();
  }

  async function sendEnrollment(speakerId, { isAddition = false, ...flags }, signal) {
    const ignore = ignoreControl.getValue();
    const group = groupInput.value.trim();
    const audio = recording.file;
    const fields = await recording.getFields({ defaultParty: null, hasIgnore: Boolean(ignore) });
    if (flags.replace && !(await confirmReplacement(speakerId, signal))) {
      return [createParagraph(`The enrollment of ${speakerId} was not changed.`, "hint")];
    }
    signal.throwIfAborted(); // The API key may have changed.
    const options = { form: { ...fields, audio, ignore, group, ...flags } };
    const speaker = isAddition
      ? await sendStoreUpdate("POST", encodePath`speakers/${speakerId}/recordings`, options)
      : await sendStoreUpdate("PUT", encodePath`speakers/${speakerId}`, options);
    return renderEnrollment(speaker);
  }

  /** Render `error` with buttons for the requests that resolve it, or rethrow it if there are none. */
  function renderRecoveryOptions(error, speakerId, options) {
    if (isStale) throw error;
    const createOption = (text, nextOptions) =>
      createButton(text, () => submitEnrollment(speakerId, nextOptions), { className: "single-click" });
    const replaceButton = createOption("Replace the enrollment", { replace: true });
    switch (error.code) {
      case "speaker_exists":
        return [createParagraph(error.message), createRow(createOption("Add this recording", { isAddition: true }), replaceButton)];
      case "enroll_again":
        if (error.parameters.speaker !== speakerId) throw error; // It is about a voice in `ignore`.
        return [createParagraph(error.message, "error"), createRow(replaceButton)];
      case "mixed_enrollment":
        return [createParagraph(error.message, "error"), createRow(createOption("Add it anyway", { ...options, force: true }))];
      default:
        throw error;
    }
  }

  async function submitEnrollment(speakerId, options = {}) {
    if (isSubmitting) return;
    isSubmitting = true;
    isStale = false;
    const task = (signal) =>
      sendEnrollment(speakerId, options, signal).catch((error) => renderRecoveryOptions(error, speakerId, options));
    await resultView.runTask(task, { loadingText: "Enrolling…", onRetry: () => submitEnrollment(speakerId, options) });
    isSubmitting = false;
  }

  getById("enroll-form").onsubmit = () => submitEnrollment(idInput.value.trim());
  recording.addEventListener("change", invalidateResult);
  idInput.oninput = groupInput.oninput = invalidateResult;
  storeChanged.subscribe(invalidateResult);
  apiKeyChanged.subscribe(() => resultView.clear());
}
