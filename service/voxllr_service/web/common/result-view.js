// A container that shows the result or the error of the most recent task.

import { createButton, createParagraph, createRow } from "./dom.js";

/** A task needs more user input. It is rendered as a hint, not as an error. */
export class InputRequiredError extends Error {}

export class ResultView {
  #container;
  #abortController = new AbortController();

  constructor(container) {
    this.#container = Object.assign(container, { tabIndex: -1 });
  }

  /** Replace the content with the truthy `nodes`, and abort the running task. */
  setContent(...nodes) {
    this.#abortTask();
    // Keep the keyboard focus in the container when the focused button is removed.
    if (this.#container.contains(document.activeElement)) this.#container.focus({ preventScroll: true });
    this.#container.replaceChildren(...nodes.filter(Boolean));
  }

  clear() {
    this.setContent();
  }

  /** Show `error`, with a button that calls `onRetry` if it is retryable. */
  showError(error, onRetry) {
    const retryRow = error.isRetryable && createRow(createButton("Try again", onRetry, { className: "single-click" }));
    this.setContent(createParagraph(error.message, error instanceof InputRequiredError ? "hint" : "error"), retryRow);
  }

  /**
   * Show the nodes that `task(signal)` resolves to, or its error. `signal` aborts when a newer task starts, so a slow
   * response never replaces a newer one. If `loadingText` is null, the content stays until the task settles.
   */
  async runTask(task, { loadingText = "Working…", onRetry = () => this.runTask(task, { loadingText }) } = {}) {
    if (loadingText) this.setContent(createParagraph(loadingText, "muted"));
    this.#abortTask();
    const { signal } = this.#abortController;
    try {
      const nodes = await task(signal);
      if (!signal.aborted) this.setContent(...nodes);
    } catch (error) {
      if (!signal.aborted) this.showError(error, onRetry);
    }
  }

  #abortTask() {
    this.#abortController.abort();
    this.#abortController = new AbortController();
  }
}
