// The <datalist> of group names, loaded whenever an input that uses it receives the focus.

import { sendRequest } from "../common/api.js";
import { getById } from "../common/dom.js";
import { apiKeyChanged } from "../common/events.js";
import { ResultView } from "../common/result-view.js";

export function initGroupSuggestions() {
  const view = new ResultView(getById("groups"));

  async function loadOptions(signal) {
    // Suggestions are optional: a `score` key may use a group, but not list groups.
    const { groups } = await sendRequest("GET", "groups", { signal }).catch(() => ({ groups: [] }));
    return groups.map(({ name }) => new Option(name, name));
  }

  addEventListener("focusin", ({ target }) => target.list?.id === "groups" && view.runTask(loadOptions, { loadingText: null }));
  apiKeyChanged.subscribe(() => view.clear());
}
