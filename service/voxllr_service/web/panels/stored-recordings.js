// The stored recordings of one speaker, each with its label, date, playback and deletion.

import { encodePath, sendRequest } from "../common/api.js";
import { createButton, createElement, createRow } from "../common/dom.js";
import { formatDateTime, formatDuration } from "../common/format.js";
import { ResultView } from "../common/result-view.js";
import { setActivePlayer } from "../recording/playback.js";

/** The audio is fetched on click, with the API key, because the server audits each request for it. */
function renderPlayer(speakerId, recordingId, label) {
  const container = createElement("div", { className: "result" });
  const view = new ResultView(container);

  async function loadAudio(signal) {
    const blob = await sendRequest("GET", encodePath`speakers/${speakerId}/recordings/${recordingId}/audio`, { signal });
    const audio = createElement("audio", { src: URL.createObjectURL(blob), controls: true, autoplay: true, ariaLabel: label });
    audio.onplay = () => setActivePlayer(audio);
    return [audio];
  }

  view.setContent(createButton("Play", () => view.runTask(loadAudio, { loadingText: "Loading…" }), { ariaLabel: `Play ${label}` }));
  return container;
}

/** Calls `onDelete(recordingId)` after the user has confirmed a deletion. */
export function renderStoredRecordings(speakerId, recordings, onDelete) {
  function renderRecording(recording, index) {
    const label = recording.label ?? `Recording ${index + 1}`;
    const date = recording.created_at ? `added ${formatDateTime(recording.created_at)}` : "date unknown";
    const details = `${formatDuration(recording.speech_seconds)} of speech, ${date}${recording.audio ? "" : ", audio not kept"}`;
    const confirmDeletion = () => confirm(`Erase ${label} (${details}) from ${speakerId}?`) && onDelete(recording.id);
    return createElement("li", {}, createRow(
      createElement("span", { title: recording.id }, label, createElement("small", {}, details)),
      recording.audio && renderPlayer(speakerId, recording.id, label),
      recordings.length > 1 && createButton("Erase", confirmDeletion, { className: "danger", ariaLabel: `Erase ${label}` })));
  }

  return createElement("ol", { className: "recordings" }, ...recordings.map(renderRecording));
}
