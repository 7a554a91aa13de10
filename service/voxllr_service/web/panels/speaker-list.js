// The list of enrolled speakers, with search, a group filter and pagination. It loads only while it is visible.

import { sendRequest } from "../common/api.js";
import { createElement, createParagraph, debounce, getById } from "../common/dom.js";
import { apiKeyChanged, storeChanged } from "../common/events.js";
import { formatCount } from "../common/format.js";
import { InputRequiredError, ResultView } from "../common/result-view.js";
import { renderSpeakerEntry } from "./speaker-entry.js";

const PAGE_SIZE = 10;
const SEARCH_DEBOUNCE_MS = 200;

function formatEmptyList({ search, group }) {
  if (!search) return "No speakers are enrolled yet.";
  return group ? `No id in ${group} contains that text.` : "No speaker's id contains that text.";
}

function setManagementVisible(isVisible) {
  getById("enroll-card").hidden = getById("speaker-filter-form").hidden = !isVisible;
}

export function initSpeakerList() {
  const searchInput = getById("search");
  const groupFilter = getById("group-filter");
  const listView = new ResultView(getById("speaker-list"));
  let cursors = [""]; // the `after` of each page, up to the current one
  let expandedSpeakerId = null;

  function showGroups(groups) {
    const selectedName = groups.some(({ name }) => name === groupFilter.value) ? groupFilter.value : "";
    groupFilter.replaceChildren(new Option("all", ""), ...groups.map(({ name, speakers }) => new Option(`${name} (${speakers})`, name)));
    groupFilter.value = selectedName;
  }

  function showPagination(page) {
    const offset = PAGE_SIZE * (cursors.length - 1);
    getById("pagination").hidden = !page.speakers.length;
    getById("page-range").textContent = `${offset + 1} to ${offset + page.speakers.length} of ${formatCount(page.total, "speaker")}`;
    // `disabled` would drop the keyboard focus, so use `aria-disabled`.
    Object.assign(getById("previous-page"), {
      ariaDisabled: !offset,
      onclick: () => cursors.length > 1 && showPage(cursors.slice(0, -1)),
    });
    Object.assign(getById("next-page"), {
      ariaDisabled: !page.next,
      onclick: () => page.next && cursors.at(-1) !== page.next && showPage([...cursors, page.next]),
    });
  }

  function handleToggle(speakerId, isExpanded) {
    if (isExpanded) expandedSpeakerId = speakerId;
    else if (expandedSpeakerId === speakerId) expandedSpeakerId = null;
  }

  async function loadPage(signal) {
    const { groups } = await sendRequest("GET", "groups", { signal });
    signal.throwIfAborted();
    showGroups(groups);
    const query = { search: searchInput.value.trim(), group: groupFilter.value, after: cursors.at(-1), limit: PAGE_SIZE };
    const page = await sendRequest("GET", "speakers", { query, signal });
    signal.throwIfAborted();
    if (!page.speakers.length && cursors.length > 1) {
      cursors.pop(); // The last speaker of this page was deleted.
      return loadPage(signal);
    }
    showPagination(page);
    setManagementVisible(true);
    if (!page.speakers.length) return [createParagraph(formatEmptyList(query), "hint")];
    const entries = page.speakers.map((speaker) =>
      renderSpeakerEntry(speaker, { isExpanded: speaker.id === expandedSpeakerId, onToggle: handleToggle }));
    return [createElement("div", { className: "speaker-entries" }, ...entries)];
  }

  function showPage(pageCursors) {
    cursors = pageCursors;
    if (getById("speakers").hidden) return;
    listView.runTask(async (signal) => {
      try {
        return await loadPage(signal);
      } catch (error) {
        signal.throwIfAborted();
        getById("pagination").hidden = true;
        if (![401, 403].includes(error.status)) throw error;
        showGroups([]);
        setManagementVisible(error.status !== 403);
        throw new InputRequiredError(error.message);
      }
    }, { loadingText: null });
  }

  const showFirstPage = () => showPage([""]);
  const reloadPage = () => showPage(cursors);

  searchInput.oninput = debounce(showFirstPage, SEARCH_DEBOUNCE_MS);
  groupFilter.onchange = getById("speaker-filter-form").onsubmit = showFirstPage;
  addEventListener("hashchange", reloadPage);
  storeChanged.subscribe(reloadPage);
  apiKeyChanged.subscribe(() => {
    expandedSpeakerId = null;
    listView.clear();
    showGroups([]);
    getById("pagination").hidden = true;
    showFirstPage();
  });
  showFirstPage();
}
