// Entry point: initializes each panel and shows the one that the URL fragment selects.

import { initGroupSuggestions } from "./controls/group-suggestions.js";
import { initApiKeyForm } from "./panels/api-key.js";
import { initComparePanel } from "./panels/compare.js";
import { initEnrollForm } from "./panels/enroll.js";
import { initIdentifyForm } from "./panels/identify.js";
import { initLanguagePanel } from "./panels/language.js";
import { initLivePanel } from "./panels/live.js";
import { initSpeakerList } from "./panels/speaker-list.js";
import { RecordingInput } from "./recording/recording-input.js";

function showSelectedPanel() {
  const links = [...document.querySelectorAll("nav a")];
  const selectedLink = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === selectedLink ? "page" : null;
    document.querySelector(link.hash).hidden = link !== selectedLink;
  }
}

/** Cancel the second click of a double click on a `.single-click` button, which would undo or repeat the first. */
function cancelSecondClick(event) {
  if (event.detail < 2 || !event.target.closest(".single-click")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", cancelSecondClick, { capture: true });
// Native form submission, and a drop outside a recording input, would navigate away from the page.
for (const type of ["submit", "dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

initApiKeyForm(); // first, since it removes the API key from the URL fragment
addEventListener("hashchange", showSelectedPanel);
showSelectedPanel();

initGroupSuggestions();
initLanguagePanel();
initComparePanel();
const speakerRecording = new RecordingInput("speaker-recording", { defaultParty: "any" });
initSpeakerList();
initIdentifyForm(speakerRecording);
initEnrollForm(speakerRecording);
initLivePanel();
