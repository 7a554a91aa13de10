// The speaker and language turns of a recording, as lanes under the waveform and as a list.

import { createButton, createElement } from "../common/dom.js";
import { formatDuration, formatLanguage, formatTimeRange, formatTimestamp } from "../common/format.js";

const COLOR_COUNT = 6; // the .color-N classes of recording.css
const TICK_FRACTIONS = [0, 0.25, 0.5, 0.75, 1];

const createPartyRadio = (value, ...labelNodes) =>
  createElement("label", {}, createElement("input", { type: "radio", name: "party", value, defaultChecked: !value }), ...labelNodes);

export class Timeline {
  #form;
  #onPlay;
  #durationSeconds = 0;
  #turnsByKind = { parties: [], languages: [] };

  /** Calls `onPlay({start, end})` when a turn is clicked. */
  constructor(form, onPlay) {
    this.#form = form;
    this.#onPlay = onPlay;
  }

  /** Remove all turns, and scale the axis to `durationSeconds`. */
  reset(durationSeconds = 0) {
    this.#durationSeconds = durationSeconds;
    const ticks = TICK_FRACTIONS.map((fraction) => createElement("span", {}, formatTimestamp(fraction * durationSeconds)));
    this.#form.querySelector(".axis").replaceChildren(...(durationSeconds ? ticks : []));
    this.#setLanes("parties", [], []);
    this.#setLanes("languages", [], []);
  }

  /** Show one lane per party. Multiple parties get a radio button each, plus one for `defaultLabel` if it is set. */
  showParties({ parties, turns }, defaultLabel) {
    const hasMultipleParties = parties.length > 1;
    const labeledTurns = turns.map((turn) => (
      { ...turn, label: hasMultipleParties ? `Party ${turn.party}` : "Speech", colorIndex: turn.party - 1 }
    ));
    const lanes = parties.map(({ party, channel, speech_seconds }) => {
      const details = createElement("small", {}, channel && hasMultipleParties && `channel ${channel}, `, formatDuration(speech_seconds));
      const header = hasMultipleParties ? createPartyRadio(party, `Party ${party} `, details) : createElement("span", {}, "One voice ", details);
      return this.#createLane(header, labeledTurns.filter((turn) => turn.party === party), formatTimeRange);
    });
    if (hasMultipleParties && defaultLabel) lanes.unshift(createElement("div", { className: "lane" }, createPartyRadio("", defaultLabel)));
    this.#setLanes("parties", lanes, labeledTurns);
  }

  /** Show one lane per channel of `turns`, the `timeline` of a language response. */
  showLanguages(turns) {
    const languages = [...new Set(turns.map((turn) => turn.language))];
    // Colors are assigned in descending order, so that they differ from the parties' colors.
    const labeledTurns = turns.map((turn) => (
      { ...turn, label: formatLanguage(turn.language), colorIndex: COLOR_COUNT - 1 - (languages.indexOf(turn.language) % COLOR_COUNT) }
    ));
    const lanes = [...Map.groupBy(labeledTurns, (turn) => turn.channel)].map(([channel, channelTurns]) => {
      const header = createElement("span", {}, "Language ", channel && createElement("small", {}, `channel ${channel}`));
      return this.#createLane(header, channelTurns, (turn) => turn.label);
    });
    this.#setLanes("languages", lanes, labeledTurns);
  }

  // A long call has hundreds of turns, so lanes are not in the tab order. The list provides keyboard access.
  #createLane(header, turns, getCaption) {
    const toCssPercent = (seconds) => `${(100 * seconds) / this.#durationSeconds}%`;
    const buttons = turns.map((turn) => createButton(createElement("span", {}, getCaption(turn)), () => this.#onPlay(turn), {
      className: `turn color-${turn.colorIndex % COLOR_COUNT}`,
      title: `${turn.label}, ${formatTimeRange(turn)}`,
      tabIndex: -1,
      style: { left: toCssPercent(turn.start), width: toCssPercent(turn.end - turn.start) },
    }));
    return createElement("div", { className: "lane" }, header, createElement("div", { className: "track", ariaHidden: true }, ...buttons));
  }

  #createListItem(turn) {
    const timeRange = formatTimeRange(turn);
    const playButton = createButton(timeRange, () => this.#onPlay(turn), { ariaLabel: `Play ${turn.label}, ${timeRange}` });
    return createElement("li", {}, playButton, turn.label);
  }

  #setLanes(kind, lanes, turns) {
    this.#form.querySelector(`.${kind}`).replaceChildren(...lanes);
    this.#turnsByKind[kind] = turns;
    const lists = Object.values(this.#turnsByKind)
      .filter((kindTurns) => kindTurns.length)
      .map((kindTurns) => createElement("ol", {}, ...kindTurns.map((turn) => this.#createListItem(turn))));
    this.#form.querySelector(".turns div").replaceChildren(...lists);
    this.#form.querySelector(".turns").hidden = !lists.length;
  }
}
