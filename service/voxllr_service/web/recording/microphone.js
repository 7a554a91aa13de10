// Microphone capture as PCM. Codecs and the browser's voice processing would distort speaker characteristics.

const AUDIO_CONSTRAINTS = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const ERROR_MESSAGES = {
  NotAllowedError: "The browser does not allow this page to use the microphone.",
  NotFoundError: "No microphone was found.",
};

/** One capture session. It ends when `stop` is called, the device is disconnected, or another panel is shown. */
export class Microphone {
  #abortController = new AbortController();

  stop() {
    this.#abortController.abort();
  }

  /** Call `onOpen(sampleRate)`, then `onSamples(Int16Array)` every 100 ms. Resolves when the device is released. */
  async capture({ onOpen, onSamples }) {
    if (!isSecureContext) throw new Error("Browsers allow the microphone only on HTTPS or localhost.");
    const { signal } = this.#abortController;
    const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
    addEventListener("hashchange", () => this.stop(), { signal });

    const context = new AudioContext();
    let mediaStream, workletNode;
    try {
      await context.audioWorklet.addModule(new URL("pcm-worklet.js", import.meta.url));
      mediaStream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
      if (signal.aborted) return; // stopped during the permission prompt
      mediaStream.getTracks()[0].onended = () => this.stop();
      workletNode = new AudioWorkletNode(context, "pcm", { channelCount: 1, channelCountMode: "explicit" });
      workletNode.port.onmessage = ({ data }) => onSamples(data);
      onOpen(context.sampleRate);
      context.createMediaStreamSource(mediaStream).connect(workletNode).connect(context.destination); // outputs silence
      await stopped;
    } catch (error) {
      throw new Error(ERROR_MESSAGES[error.name] ?? `The microphone cannot be used: ${error.message}`);
    } finally {
      this.stop();
      workletNode?.port.close();
      mediaStream?.getTracks().forEach((track) => track.stop());
      context.close();
    }
  }
}
