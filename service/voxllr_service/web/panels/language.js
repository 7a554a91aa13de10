// The Language panel.

import { sendRequest } from "../common/api.js";
import { getById } from "../common/dom.js";
import { ResultView } from "../common/result-view.js";
import { IgnoreControl } from "../controls/ignore.js";
import { RecordingInput } from "../recording/recording-input.js";
import { renderLanguageResult } from "../results/language.js";

export function initLanguagePanel() {
  // The language lane is drawn from this panel's response, so that it reflects the candidates.
  const recording = new RecordingInput("language-recording", { defaultParty: "all", detectLanguages: false });
  const resultView = new ResultView(getById("language-result"));
  const ignoreControl = new IgnoreControl("language-ignore", { onChange: scoreLanguage });

  function scoreLanguage() {
    recording.showLanguages([]);
    resultView.runTask(async (signal) => {
      const fields = await recording.getFields();
      const languages = getById("language-candidates").value.trim();
      const form = { ...fields, audio: recording.file, languages, ignore: ignoreControl.getValue(), timeline: true };
      const result = await sendRequest("POST", "language", { form, signal });
      signal.throwIfAborted();
      recording.showLanguages(result.timeline);
      return renderLanguageResult(result);
    });
  }

  recording.addEventListener("change", scoreLanguage);
  getById("language-form").onsubmit = scoreLanguage;
  scoreLanguage();
}
