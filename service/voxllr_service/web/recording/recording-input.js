// The input for one recording: dropped, chosen or recorded. Dispatches "change" when the audio to score changes.

import { sendRequest } from "../common/api.js";
import { downloadBlob, getById } from "../common/dom.js";
import { apiKeyChanged } from "../common/events.js";
import { InputRequiredError, ResultView } from "../common/result-view.js";
import { renderWarnings } from "../results/components.js";
import { ReadOptions } from "./read-options.js";
import { initRecordButton } from "./recorder.js";
import { Timeline } from "./timeline.js";
import { Waveform } from "./waveform.js";

const DEFAULT_PARTY_LABELS = { any: "Any party", all: "Everyone" };
const UNSUPPORTED_TASK_CODES = ["diarization_unsupported", "task_unsupported"];

/** Resolve to null if the bundle lacks the task at `path`. The recording then has no lanes for that task. */
async function requestOptionalTask(path, form, signal) {
  try {
    return await sendRequest("POST", path, { form, signal });
  } catch (error) {
    if (UNSUPPORTED_TASK_CODES.includes(error.code)) return null;
    throw error;
  }
}

export class RecordingInput extends EventTarget {
  file = null;
  #form;
  #defaultParty;
  #detectLanguages;
  #readOptions;
  #timeline;
  #statusView;
  #waveform = null;
  #partiesPromise = null; // resolves to null if diarization failed
  #hasFailed = false;
  #cancelRecording;

  /**
   * `defaultParty` applies while no party is selected: "any" sends `party=any`, "all" scores all speech, and null
   * requires a selection. If `detectLanguages` is false, the caller provides them through `showLanguages`.
   */
  constructor(formId, { defaultParty = null, detectLanguages = true } = {}) {
    super();
    const form = getById(formId);
    form.append(getById("recording-template").content.cloneNode(true));
    this.label = form.ariaLabel = form.querySelector("h2").textContent = form.dataset.label;
    this.#form = form;
    this.#defaultParty = defaultParty;
    this.#detectLanguages = detectLanguages;
    this.#readOptions = new ReadOptions(form);
    this.#timeline = new Timeline(form, (turn) => this.#waveform.play(turn));
    this.#statusView = new ResultView(this.#getElement("status"));
    this.#initFileSources();

    form.onchange = ({ target }) => target.name && this.#handleOptionChange(target.name);
    this.#getElement("play").onclick = () => this.#waveform.togglePlayback(this.#readOptions.excerpt ?? {});
    this.#getElement("save").onclick = () => downloadBlob(this.file, this.file.name);
    this.#getElement("clear-excerpt").onclick = () => {
      this.#readOptions.ranges = [];
      this.#handleOptionChange("start");
      form.elements[this.#readOptions.isMarkingSegments ? "segments" : "start"].focus();
    };
    apiKeyChanged.subscribe(() => (this.#hasFailed ? this.#requestDiarization() : this.#dispatchChange()));
  }

  /** The recording's name in messages. */
  get title() {
    return `${this.label} (${this.file.name})`;
  }

  /**
   * Resolve to the API fields that select the audio to score, each name with `prefix`, once diarization has finished.
   * Throws InputRequiredError if the selection is incomplete.
   */
  async getFields({ prefix = "", defaultParty = this.#defaultParty, hasIgnore = false } = {}) {
    if (!this.file) throw new InputRequiredError("Choose or record a recording first.");
    const parties = await this.#partiesPromise;
    if (!parties) throw new InputRequiredError(`${this.title} was not read. The reason is shown under it.`);
    const { decodeFields, party, excerpt, segments } = this.#readOptions;
    let fields = { ...decodeFields, party };
    if (excerpt || segments) {
      if (excerpt && (excerpt.start < 0 || excerpt.end <= excerpt.start)) {
        throw new InputRequiredError(`${this.title}: the excerpt must start at 0 or later, and end after it starts.`);
      }
      // A party count above 1 applies to the file, not to the excerpt.
      fields = { ...decodeFields, ...excerpt, segments, parties: decodeFields.parties === "1" ? 1 : "" };
    } else if (!party && parties.length > 1) {
      if (!defaultParty && !hasIgnore) {
        throw new InputRequiredError(`${this.title} has ${parties.length} voices. Choose a party, or an excerpt with one voice.`);
      }
      if (defaultParty === "any") fields.party = "any";
    }
    return Object.fromEntries(Object.entries(fields).map(([name, value]) => [prefix + name, value]));
  }

  showLanguages(languageTurns) {
    this.#timeline.showLanguages(languageTurns ?? []);
  }

  #getElement(className) {
    return this.#form.querySelector(`.${className}`);
  }

  #dispatchChange() {
    this.dispatchEvent(new Event("change"));
  }

  #initFileSources() {
    const form = this.#form;
    const fileInput = this.#getElement("file-input");
    this.#getElement("choose-file").onclick = () => fileInput.click();
    fileInput.onchange = () => {
      const [file] = fileInput.files;
      fileInput.value = ""; // so that choosing the same file again dispatches "change"
      this.#setFile(file);
    };
    form.ondragover = () => form.classList.add("drag-over");
    form.ondragleave = () => form.classList.remove("drag-over");
    form.ondrop = (event) => {
      form.classList.remove("drag-over");
      this.#setFile(event.dataTransfer.files[0]);
    };
    this.#cancelRecording = initRecordButton(this.#getElement("record"), {
      onRecorded: (file) => this.#setFile(file, { isFromMicrophone: true }),
      onError: (error) => { this.#getElement("microphone-error").textContent = error.message; },
    });
  }

  #setFile(file, { isFromMicrophone = false } = {}) {
    if (!file) return;
    this.#cancelRecording();
    this.file = file;
    this.#readOptions.reset();
    this.#getElement("file-name").textContent = file.name;
    this.#getElement("microphone-error").textContent = "";
    this.#getElement("play").textContent = "Play";
    this.#getElement("save").hidden = !isFromMicrophone;
    this.#getElement("editor").hidden = false;
    this.#waveform?.destroy();
    this.#waveform = new Waveform(this.#getElement("waveform"), file, {
      keepsRanges: () => this.#readOptions.isMarkingSegments,
      onRangesChange: (ranges) => {
        this.#readOptions.ranges = ranges;
        this.#dispatchChange();
      },
      onPlaybackChange: (isPlaying) => { this.#getElement("play").textContent = isPlaying ? "Pause" : "Play"; },
    });
    this.#requestDiarization();
  }

  #handleOptionChange(fieldName) {
    if (!["party", "start", "end", "segments", "add_segments"].includes(fieldName)) return this.#requestDiarization();
    if (fieldName === "party") this.#readOptions.ranges = [];
    if (fieldName === "add_segments") this.#readOptions.ranges = this.#waveform.ranges;
    this.#readOptions.syncControls();
    this.#waveform.showRanges(this.#readOptions.ranges);
    this.#dispatchChange();
  }

  /** Request the speaker turns, then the language turns. `getFields` waits only for the former. */
  #requestDiarization() {
    const { promise, resolve } = Promise.withResolvers();
    const form = { audio: this.file, ...this.#readOptions.decodeFields };
    this.#partiesPromise = promise;
    this.#hasFailed = false;
    this.#timeline.reset();
    this.#getElement("decode-notice").hidden = true;

    this.#statusView.runTask(async (signal) => {
      try {
        const diarization = (await requestOptionalTask("diarize", form, signal)) ?? { parties: [], turns: [] };
        await this.#showDiarization(diarization, signal);
        resolve(diarization.parties);
        if (this.#detectLanguages) {
          const languageResult = await requestOptionalTask("language", { ...form, timeline: true }, signal);
          signal.throwIfAborted();
          this.showLanguages(languageResult?.timeline);
        }
        return renderWarnings(diarization);
      } catch (error) {
        this.#hasFailed ||= !signal.aborted;
        resolve(null);
        throw error;
      }
    }, { loadingText: "Finding the turns…", onRetry: () => this.#requestDiarization() });
    this.#dispatchChange();
  }

  async #showDiarization(diarization, signal) {
    const waveform = this.#waveform;
    const speechEndSeconds = diarization.turns.reduce((maxEnd, turn) => Math.max(maxEnd, turn.end), 0);
    await waveform.ready;
    signal.throwIfAborted();
    if (!waveform.isPlayable && speechEndSeconds) await waveform.loadPlaceholder(speechEndSeconds);
    signal.throwIfAborted();

    this.#getElement("play").disabled = !waveform.isPlayable;
    Object.assign(this.#getElement("decode-notice"), {
      hidden: waveform.isDecoded,
      textContent: `This browser cannot ${waveform.isPlayable ? "draw" : "draw or play"} this file, but it can still be scored.`,
    });
    this.#timeline.reset(waveform.durationSeconds || speechEndSeconds);
    this.#timeline.showParties(diarization, DEFAULT_PARTY_LABELS[this.#defaultParty]);
    this.#readOptions.addChannelOptions(Math.max(waveform.channelCount, ...diarization.parties.map((party) => party.channel)));
    this.#readOptions.syncControls();
  }
}
