// AudioWorklet processor that posts its input as blocks of 16-bit PCM.

const BLOCK_SAMPLE_COUNT = Math.round(sampleRate / 10);

registerProcessor("pcm", class extends AudioWorkletProcessor {
  #block = new Int16Array(BLOCK_SAMPLE_COUNT);
  #writeIndex = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.#block[this.#writeIndex++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
      if (this.#writeIndex === BLOCK_SAMPLE_COUNT) {
        this.port.postMessage(this.#block); // posts a copy
        this.#writeIndex = 0;
      }
    }
    return true;
  }
});
