// The waveform of one file, with playback and excerpt selection. The only module that imports wavesurfer.js.

import Regions from "../vendor/wavesurfer/regions.esm.js";
import WaveSurfer from "../vendor/wavesurfer/wavesurfer.esm.js";
import { releasePlayer, setActivePlayer } from "./playback.js";

const MAX_DECODED_SECONDS = 3600; // Drawing a file keeps all of its samples in memory.
const PLACEHOLDER_PEAKS = [[0, 0]];
// A canvas cannot use CSS variables. These colors are visible on both the light and the dark background.
const WAVEFORM_STYLE = { height: 64, waveColor: "#7f8ca3", progressColor: "#3f7fe8", cursorColor: "#3f7fe8", normalize: true };
const REGION_STYLE = { color: "#3f7fe840" };
const FORM_REGION_PREFIX = "form-"; // of the id of a region that was created from the form's fields, not by dragging

/** Resolve to the duration in the metadata of `file`, in seconds, or to null if the browser cannot play it. */
async function probeDuration(file) {
  const audio = Object.assign(new Audio(URL.createObjectURL(file)), { preload: "metadata" });
  const isPlayable = await new Promise((resolve) => {
    audio.onloadedmetadata = () => resolve(true);
    audio.onerror = () => resolve(false);
  });
  const { duration, src } = audio;
  audio.removeAttribute("src");
  audio.load();
  URL.revokeObjectURL(src);
  return isPlayable ? duration : null;
}

export class Waveform {
  isPlayable = false;
  isDecoded = false;
  #regions = Regions.create();
  #wavesurfer;

  /**
   * Calls `onRangesChange([{start, end}])` after a drag, and `onPlaybackChange(isPlaying)` on play and on pause.
   * A new range replaces the others unless `keepsRanges()` is true.
   */
  constructor(container, file, { keepsRanges, onRangesChange, onPlaybackChange }) {
    this.#wavesurfer = WaveSurfer.create({ container, plugins: [this.#regions], ...WAVEFORM_STYLE });
    this.#wavesurfer.on("play", () => onPlaybackChange(true));
    this.#wavesurfer.on("pause", () => onPlaybackChange(false));
    this.#regions.enableDragSelection(REGION_STYLE);
    this.#regions.on("region-updated", () => onRangesChange(this.ranges));
    this.#regions.on("region-created", (region) => {
      if (region.id.startsWith(FORM_REGION_PREFIX)) return;
      if (!keepsRanges()) this.#removeRegionsExcept(region);
      onRangesChange(this.ranges);
    });
    /** Resolves when loading has succeeded or failed. The server decodes more formats than browsers do. */
    this.ready = this.#loadFile(file).catch(() => {});
  }

  async #loadFile(file) {
    const seconds = await probeDuration(file);
    if (seconds === null) return;
    this.isPlayable = true;
    if (Number.isFinite(seconds) && seconds > MAX_DECODED_SECONDS) return this.#wavesurfer.loadBlob(file, PLACEHOLDER_PEAKS, seconds);
    await this.#wavesurfer.loadBlob(file);
    this.isDecoded = true;
  }

  #removeRegionsExcept(retainedRegion) {
    for (const region of [...this.#regions.getRegions()]) if (region !== retainedRegion) region.remove();
  }

  /** The `{start, end}` of each highlighted range. */
  get ranges() {
    return this.#regions.getRegions().map(({ start, end }) => ({ start, end }));
  }

  /** 0 if unknown. */
  get durationSeconds() {
    return this.#wavesurfer.getDuration() || 0;
  }

  get channelCount() {
    return this.isDecoded ? this.#wavesurfer.getDecodedData().numberOfChannels : 1;
  }

  /** Show a flat waveform of `durationSeconds`, so that an excerpt can be selected in a file that is not decodable. */
  loadPlaceholder(durationSeconds) {
    return this.#wavesurfer.load("", PLACEHOLDER_PEAKS, durationSeconds);
  }

  /** Highlight `ranges` and nothing else. */
  showRanges(ranges) {
    this.#removeRegionsExcept(null);
    for (const [index, { start, end = this.durationSeconds }] of ranges.entries()) {
      this.#regions.addRegion({ ...REGION_STYLE, id: FORM_REGION_PREFIX + index, start, end });
    }
  }

  /** Play from `start` to `end`. By default, play from the cursor. */
  play({ start, end } = {}) {
    if (!this.isPlayable) return;
    setActivePlayer(this.#wavesurfer);
    this.#wavesurfer.play(start, end).catch(() => {}); // rejects if paused before playback starts
  }

  togglePlayback(timeRange) {
    if (this.#wavesurfer.isPlaying()) this.#wavesurfer.pause();
    else this.play(timeRange);
  }

  destroy() {
    releasePlayer(this.#wavesurfer);
    this.#wavesurfer.destroy();
  }
}
