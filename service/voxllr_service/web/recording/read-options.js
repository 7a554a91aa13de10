// The values of a recording input's form: how to decode the file, and which part of it to score.
//
// A party and an excerpt are mutually exclusive. The server numbers the parties within an excerpt, so its party 2
// may differ from party 2 of the timeline.

const RANGE_PATTERN = /([\d.]+)\s*[-\u2013\u2212]\s*([\d.]+)/g;

const formatRange = ({ start, end }) => `${Number(start.toFixed(2))}-${Number(end.toFixed(2))}`;

export class ReadOptions {
  #form;

  constructor(form) {
    this.#form = form;
  }

  #getValue(name) {
    return new FormData(this.#form).get(name) ?? "";
  }

  /** The API fields that affect decoding and diarization. */
  get decodeFields() {
    const rawAudioNames = this.#getValue("encoding") ? ["sample_rate", "channels"] : [];
    const names = ["channel", "parties", "track", "encoding", ...rawAudioNames];
    return Object.fromEntries(names.map((name) => [name, this.#getValue(name)]));
  }

  /** The selected party's number, or "". */
  get party() {
    return this.#getValue("party");
  }

  /** `{start, end}` in seconds, where `end` may be undefined; or null for the entire file. */
  get excerpt() {
    const start = this.#getValue("start");
    const end = this.#getValue("end");
    return start || end ? { start: Number(start), end: end ? Number(end) : undefined } : null;
  }

  set excerpt(excerpt) {
    for (const name of ["start", "end"]) this.#form.elements[name].value = excerpt?.[name]?.toFixed(2) ?? "";
    this.syncControls();
  }

  /** Whether a drag adds a segment instead of replacing the excerpt. */
  get isMarkingSegments() {
    return this.#form.elements.add_segments.checked;
  }

  /** The text of the `segments` field, which the server validates; or "". */
  get segments() {
    return this.#getValue("segments").trim();
  }

  /** The `{start, end}` of each segment, or of the excerpt. Empty for the entire file. */
  get ranges() {
    if (!this.isMarkingSegments) return this.excerpt ? [this.excerpt] : [];
    const ranges = [...this.segments.matchAll(RANGE_PATTERN)].map(([, start, end]) => ({ start: Number(start), end: Number(end) }));
    return ranges.filter(({ start, end }) => start < end);
  }

  set ranges(ranges) {
    const sortedRanges = ranges.toSorted((first, second) => first.start - second.start);
    this.#form.elements.segments.value = this.isMarkingSegments ? sortedRanges.map(formatRange).join(",") : "";
    this.excerpt = this.isMarkingSegments ? null : sortedRanges[0];
  }

  /** Update the time inputs, the party radio buttons and the clear button to match the excerpt or the segments. */
  syncControls() {
    const { party, isMarkingSegments } = this;
    const { start, end, segments } = this.#form.elements;
    const hasRanges = Boolean(this.excerpt || this.segments);
    start.parentElement.hidden = end.parentElement.hidden = isMarkingSegments;
    segments.parentElement.hidden = !isMarkingSegments;
    this.#form.querySelector(".clear-excerpt").hidden = !hasRanges;
    for (const radio of this.#form.querySelectorAll("[name=party]")) radio.checked = !hasRanges && radio.value === party;
  }

  /** Extend the channel select to at least `channelCount` channels. It is hidden for one channel. */
  addChannelOptions(channelCount) {
    const select = this.#form.elements.channel;
    for (let channel = select.length; channel <= channelCount; channel++) {
      select.add(channel ? new Option(channel) : new Option("all", ""));
    }
    select.parentElement.hidden = select.length < 3;
  }

  reset() {
    this.#form.reset();
    this.#form.elements.channel.replaceChildren();
    this.addChannelOptions(1);
    this.syncControls();
  }
}
