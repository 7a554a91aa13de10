// The Compare panel: verification of two recordings, and their case report.

import { sendRequest } from "../common/api.js";
import { downloadBlob, getById } from "../common/dom.js";
import { InputRequiredError, ResultView } from "../common/result-view.js";
import { IgnoreControl } from "../controls/ignore.js";
import { PriorControl } from "../controls/prior.js";
import { RecordingInput } from "../recording/recording-input.js";
import { renderVerificationResult } from "../results/verification.js";

/** Server messages start with the file name. The title identifies the side even if both files have the same name. */
const renameToTitle = (recording) => new File([recording.file], recording.title);

export function initComparePanel() {
  const knownRecording = new RecordingInput("known-recording");
  const questionedRecording = new RecordingInput("questioned-recording", { defaultParty: "any" });
  const resultView = new ResultView(getById("compare-result"));
  const reportView = new ResultView(getById("report-result"));
  const reportForm = getById("report-form");
  const priorControl = new PriorControl(compareRecordings);
  const ignoreControl = new IgnoreControl("compare-ignore", { onChange: compareRecordings });

  async function getSelectionFields() {
    const emptyInputs = [knownRecording, questionedRecording].filter((recording) => !recording.file);
    if (emptyInputs.length) {
      throw new InputRequiredError(`Choose or record ${emptyInputs.map(({ label }) => `a ${label.toLowerCase()}`).join(" and ")}.`);
    }
    const ignore = ignoreControl.getValue();
    const enrollFields = await knownRecording.getFields({ prefix: "enroll_", hasIgnore: Boolean(ignore) });
    const testFields = await questionedRecording.getFields({ prefix: "test_" });
    return { ...enrollFields, ...testFields, ignore };
  }

  function compareRecordings() {
    reportForm.hidden = true;
    reportView.clear();
    resultView.runTask(async (signal) => {
      const fields = await getSelectionFields();
      const files = { enroll: renameToTitle(knownRecording), test: renameToTitle(questionedRecording) };
      const form = { ...fields, ...files, prior: priorControl.getPrior() };
      const result = await sendRequest("POST", "verify", { form, signal });
      signal.throwIfAborted();
      reportForm.hidden = result.status !== "ok";
      const sideNames = { enroll: knownRecording.title, test: questionedRecording.title };
      return renderVerificationResult(result, sideNames, { isAnyParty: fields.test_party === "any" });
    });
  }

  async function downloadReport(signal) {
    const fields = await getSelectionFields();
    const files = { enroll: knownRecording.file, test: questionedRecording.file };
    const details = Object.fromEntries(new FormData(reportForm));
    const form = { ...fields, ...files, ...details, population: getById("population").value, format: "html" };
    const report = await sendRequest("POST", "verify", { form, signal });
    downloadBlob(report, report.name);
    return [];
  }

  reportForm.onsubmit = () => reportView.runTask(downloadReport, { loadingText: "Writing the report…" });
  for (const recording of [knownRecording, questionedRecording]) recording.addEventListener("change", compareRecordings);
  compareRecordings();
}
