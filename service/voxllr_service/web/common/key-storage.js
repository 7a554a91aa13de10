// Sources of the API key other than the form: the URL fragment, and the tab's session storage.

const STORAGE_NAME = "voxllr-api-key";

/** Return the key of a `#key=...` fragment, or null, and remove it from the address bar and the history entry. */
export function takeKeyFromUrl() {
  const apiKey = new URLSearchParams(location.hash.slice(1)).get("key");
  if (apiKey !== null) history.replaceState(null, "", location.pathname + location.search);
  return apiKey;
}

// Accessing `sessionStorage` throws if the browser blocks site data. The key then lasts until the page is reloaded.

export function loadSessionKey() {
  try {
    return sessionStorage.getItem(STORAGE_NAME) ?? "";
  } catch {
    return "";
  }
}

export function saveSessionKey(apiKey) {
  try {
    sessionStorage.setItem(STORAGE_NAME, apiKey);
  } catch {
    // See above.
  }
}
