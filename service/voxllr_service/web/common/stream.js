// WebSocket client of /v1/stream, for mono 16-bit PCM.

import { ApiError, buildUrl, createApiError, credentials } from "./api.js";

const SHUTDOWN_CLOSE_CODES = [1001, 1012]; // Going Away, Service Restart

export class StreamClient {
  #socket;
  #sendQueue = []; // messages sent before the socket opened
  #isEndSent = false;

  /**
   * Calls `onResult(message)` for each `update` and for `final`. `closed` resolves to `{seconds, isServerShutdown}`
   * if `final` was received, and otherwise rejects with an ApiError.
   */
  constructor(sampleRate, query, onResult) {
    const { apiKey } = credentials;
    const url = buildUrl("stream", { ...query, encoding: "pcm_s16le", sample_rate: sampleRate });
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    // Browsers cannot set WebSocket headers, and an API key in the URL would be logged.
    this.send(JSON.stringify({ type: "key", key: apiKey }));

    const { promise, resolve, reject } = Promise.withResolvers();
    this.closed = promise;
    let wasOpened = false;
    let finalMessage = null;
    this.#socket.onopen = () => {
      wasOpened = true;
      for (const data of this.#sendQueue.splice(0)) this.#socket.send(data);
    };
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "error") return reject(createApiError(message, apiKey));
      if (message.type === "final") finalMessage = message;
      onResult(message);
    };
    this.#socket.onclose = ({ code }) => {
      // The server sends `final` without a preceding `end` only when it shuts down.
      const isServerShutdown = SHUTDOWN_CLOSE_CODES.includes(code) || Boolean(finalMessage && !this.#isEndSent);
      if (finalMessage) resolve({ seconds: finalMessage.seconds, isServerShutdown });
      else if (isServerShutdown) reject(new ApiError({ code: "stream_shutdown" }));
      else reject(new ApiError({ code: wasOpened ? "stream_disconnected" : "stream_not_opened" }));
    };
  }

  send(data) {
    if (this.#socket.readyState === WebSocket.CONNECTING) this.#sendQueue.push(data);
    else if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(data);
  }

  /** Request the `final` message. */
  sendEnd() {
    this.#isEndSent = true;
    this.send(JSON.stringify({ type: "end" }));
  }
}
