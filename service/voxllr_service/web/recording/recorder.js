// A button that records the microphone into a WAV file.

import { formatTimestamp } from "../common/format.js";
import { Microphone } from "./microphone.js";

/** Return a name with the local date and time, such as microphone-2027-01-08-130926.wav. */
function buildFileName() {
  const now = new Date();
  const localTime = new Date(now - 60_000 * now.getTimezoneOffset()).toISOString();
  return `microphone-${localTime.slice(0, 10)}-${localTime.slice(11, 19).replaceAll(":", "")}.wav`;
}

/** `blocks` are mono Int16Arrays. */
function createWavFile(blocks, sampleRate) {
  const data = new Blob(blocks);
  const formatChunk = [Uint16Array.of(1, 1), Uint32Array.of(sampleRate, 2 * sampleRate), Uint16Array.of(2, 16)];
  const header = ["RIFF", Uint32Array.of(36 + data.size), "WAVEfmt ", Uint32Array.of(16), ...formatChunk];
  return new File([...header, "data", Uint32Array.of(data.size), data], buildFileName(), { type: "audio/wav" });
}

/** Call `onRecorded(file)` or `onError(error)` after each recording. Returns a function that cancels the current one. */
export function initRecordButton(button, { onRecorded, onError }) {
  let microphone = null;
  let isCancelled = false;

  async function recordFile() {
    const blocks = [];
    let sampleRate;
    microphone = new Microphone();
    isCancelled = false;
    button.textContent = "Stop";
    button.classList.add("active");
    try {
      await microphone.capture({
        onOpen: (deviceSampleRate) => { sampleRate = deviceSampleRate; },
        onSamples(block) {
          blocks.push(block);
          button.textContent = `Stop ${formatTimestamp((blocks.length * block.length) / sampleRate)}`;
        },
      });
      if (!isCancelled && blocks.length) onRecorded(createWavFile(blocks, sampleRate));
    } catch (error) {
      onError(error);
    }
    microphone = null;
    button.textContent = "Record";
    button.classList.remove("active");
  }

  button.onclick = () => (microphone ? microphone.stop() : recordFile());
  return () => {
    isCancelled = true;
    microphone?.stop();
  };
}
