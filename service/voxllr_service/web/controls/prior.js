// The prior of a comparison: a percentage field, and a slider in log odds that is synchronized with it.

import { debounce, getById } from "../common/dom.js";
import { computeSigmoid } from "../common/format.js";
import { InputRequiredError } from "../common/result-view.js";

const DEBOUNCE_MS = 300; // Each arrow key press is a change, and each request uploads both files.

export class PriorControl {
  #percentInput = getById("prior");
  #slider = getById("prior-slider");

  constructor(onChange) {
    this.#percentInput.oninput = () => this.#updateSlider();
    this.#slider.oninput = () => this.#updatePercentInput();
    this.#percentInput.onchange = this.#slider.onchange = debounce(onChange, DEBOUNCE_MS);
    this.#updateSlider();
  }

  /** Return the prior as a probability. Throws InputRequiredError unless it is in (0, 1). */
  getPrior() {
    const prior = this.#percentInput.valueAsNumber / 100;
    if (!(prior > 0 && prior < 1)) throw new InputRequiredError("Enter a prior above 0% and below 100%.");
    return prior;
  }

  #updateSlider() {
    const percent = this.#percentInput.valueAsNumber;
    this.#slider.value = Math.log(percent / (100 - percent));
    this.#slider.ariaValueText = `${percent}%`;
  }

  #updatePercentInput() {
    const percent = 100 * computeSigmoid(this.#slider.valueAsNumber);
    this.#percentInput.value = Number(percent.toFixed(percent < 1 || percent > 99 ? 2 : 1));
    this.#slider.ariaValueText = `${this.#percentInput.value}%`;
  }
}
