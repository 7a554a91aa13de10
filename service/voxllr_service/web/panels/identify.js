// The identification form of the Speakers panel.

import { sendRequest } from "../common/api.js";
import { getById } from "../common/dom.js";
import { storeChanged } from "../common/events.js";
import { ResultView } from "../common/result-view.js";
import { IgnoreControl } from "../controls/ignore.js";
import { renderIdentificationResult } from "../results/identification.js";

export function initIdentifyForm(recording) {
  const resultView = new ResultView(getById("identify-result"));
  const groupInput = getById("identify-group");
  const clearResult = () => resultView.clear();
  const ignoreControl = new IgnoreControl("identify-ignore", { onChange: clearResult });

  async function identifySpeaker(signal) {
    const fields = await recording.getFields();
    const form = { ...fields, audio: recording.file, group: groupInput.value.trim(), ignore: ignoreControl.getValue() };
    const result = await sendRequest("POST", "identify", { form, signal });
    return renderIdentificationResult(result, { isAnyParty: fields.party === "any" });
  }

  getById("identify-form").onsubmit = () => resultView.runTask(identifySpeaker);
  // A result is valid only for its recording, group and store. A new API key changes the recording too.
  recording.addEventListener("change", clearResult);
  groupInput.oninput = clearResult;
  storeChanged.subscribe(clearResult);
}
