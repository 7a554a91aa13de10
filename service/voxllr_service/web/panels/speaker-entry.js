// One entry of the speaker list. It expands to show and edit the speaker's recordings and groups.

import { encodePath, sendRequest, sendStoreUpdate } from "../common/api.js";
import { createButton, createElement, createParagraph, createRow } from "../common/dom.js";
import { formatCount, formatDuration } from "../common/format.js";
import { ResultView } from "../common/result-view.js";
import { renderStoredRecordings } from "./stored-recordings.js";

const ENROLL_AGAIN_MESSAGE = "This server cannot score this enrollment. Enroll a recording under the same id, and choose to replace it.";

const createBadge = (text, className = "") => createElement("span", { className: `badge ${className}` }, text);

function renderGroupForm({ id, groups }, updateStore) {
  const nameInput = createElement("input", { required: true, maxLength: 200, placeholder: "new or existing" });
  nameInput.setAttribute("list", "groups");
  const joinGroup = () => updateStore("PUT", () => encodePath`groups/${nameInput.value.trim()}/${id}`);
  const leaveGroup = (group) => updateStore("DELETE", () => encodePath`groups/${group}/${id}`);
  return createElement("form", { className: "row", onsubmit: joinGroup },
    createElement("label", {}, "Group ", nameInput),
    createElement("button", { className: "single-click" }, "Join"),
    ...groups.map((group) => createButton(`Leave ${group}`, () => leaveGroup(group), { className: "single-click" })));
}

/** Calls `onToggle(speakerId, isExpanded)` when the entry expands or collapses. */
export function renderSpeakerEntry(speaker, { isExpanded, onToggle }) {
  const { id } = speaker;
  const recordingsContainer = createElement("div");
  const statusContainer = createElement("div", { className: "result", ariaLive: "polite" });
  const recordingsView = new ResultView(recordingsContainer);
  const statusView = new ResultView(statusContainer);
  const mustEnrollAgain = speaker.status === "enrol_again";

  /** `getPath` is called inside the task, so that its error for an invalid name is shown too. */
  const updateStore = (method, getPath) => statusView.runTask(async () => {
    await sendStoreUpdate(method, getPath());
    return [];
  });

  function deleteSpeaker() {
    if (confirm(`Erase ${id}, with all their recordings?`)) updateStore("DELETE", () => encodePath`speakers/${id}`);
  }

  async function loadRecordings(signal) {
    const { recordings } = await sendRequest("GET", encodePath`speakers/${id}/recordings`, { signal });
    const onDelete = (recordingId) => updateStore("DELETE", () => encodePath`speakers/${id}/recordings/${recordingId}`);
    return [renderStoredRecordings(id, recordings, onDelete)];
  }

  function handleToggle({ target }) {
    onToggle(id, target.open);
    if (target.open) recordingsView.runTask(loadRecordings);
    else recordingsView.clear(); // stops playback
  }

  return createElement("details", { name: "speaker", open: isExpanded, ontoggle: handleToggle },
    createElement("summary", {},
      createElement("strong", {}, id),
      mustEnrollAgain && createBadge("must be enrolled again", "warning"),
      ...speaker.groups.map((group) => createBadge(group)),
      createElement("small", {}, `${formatCount(speaker.recordings, "recording")}, ${formatDuration(speaker.speech_seconds)}`)),
    mustEnrollAgain && createParagraph(ENROLL_AGAIN_MESSAGE, "warning"),
    recordingsContainer,
    renderGroupForm(speaker, updateStore),
    createRow(createButton("Delete speaker", deleteSpeaker, { className: "danger" })),
    statusContainer);
}
