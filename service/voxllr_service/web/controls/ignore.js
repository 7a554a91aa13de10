// The control for the API's `ignore` field: a group, an enrolled speaker, or the voices in a file.

import { getById } from "../common/dom.js";
import { storeChanged, tenantLeft } from "../common/events.js";
import { InputRequiredError } from "../common/result-view.js";

export class IgnoreControl {
  #kindSelect;
  #inputs;

  /** Calls `onChange()` when the ignored voices may have changed. A stream needs `allowFile` false. */
  constructor(containerId, { onChange = () => {}, allowFile = true } = {}) {
    const container = getById(containerId);
    container.append(getById("ignore-template").content.cloneNode(true));
    this.#kindSelect = container.querySelector("select");
    this.#inputs = Object.fromEntries([...container.querySelectorAll("input")].map((input) => [input.dataset.kind, input]));
    if (!allowFile) this.#kindSelect.querySelector("[value=file]").remove();

    container.onchange = () => {
      this.#showSelectedInput();
      onChange();
    };
    storeChanged.subscribe(() => this.usesStore && onChange());
    tenantLeft.subscribe(() => {
      if (this.usesStore) this.#kindSelect.value = "";
      this.#inputs.group.value = this.#inputs.speaker.value = "";
      this.#showSelectedInput();
    });
    this.#showSelectedInput();
  }

  get usesStore() {
    return ["group", "speaker"].includes(this.#kindSelect.value);
  }

  /** Return a File, `group:NAME`, `speaker:ID`, or "" for nobody. Throws InputRequiredError if it is incomplete. */
  getValue() {
    const kind = this.#kindSelect.value;
    if (!kind) return "";
    const input = this.#inputs[kind];
    const value = kind === "file" ? input.files[0] : input.value.trim();
    if (!value) throw new InputRequiredError(`${kind === "file" ? "Choose" : "Enter"} the ${kind} to leave out.`);
    return kind === "file" ? value : `${kind}:${value}`;
  }

  #showSelectedInput() {
    for (const [kind, input] of Object.entries(this.#inputs)) input.hidden = kind !== this.#kindSelect.value;
  }
}
