// The API key form. It is shown once a key is in use or the server has required one.

import { credentials, sendRequest } from "../common/api.js";
import { getById } from "../common/dom.js";
import { apiKeyChanged, apiKeyRejected, tenantLeft } from "../common/events.js";
import { loadSessionKey, saveSessionKey, takeKeyFromUrl } from "../common/key-storage.js";

export function initApiKeyForm() {
  const form = getById("key-form");
  const input = getById("key");
  let wasAccepted = false; // whether the server has ever accepted the current key
  let isScoringOpen = false; // whether the server scores recordings without a key

  function showStatus(text, className) {
    form.hidden = false;
    Object.assign(getById("key-status"), { textContent: text, className });
    input.ariaInvalid = className === "error";
    getById("key-help").hidden = ["success", "muted"].includes(className);
  }

  /** Check whether scoring works without a key. If it does not, the 401 calls `handleRejection`. */
  async function probeKeylessScoring() {
    isScoringOpen = false;
    isScoringOpen = await sendRequest("GET", "bundle").then(() => true, () => false);
    if (isScoringOpen && !credentials.apiKey && !form.hidden) {
      showStatus("Enrolled speakers need an API key. Language and Compare work without one.", "");
    }
  }

  function handleRejection() {
    if (credentials.apiKey) return showStatus("This key is wrong or revoked.", "error");
    showStatus("This server needs an API key.", "");
    if (isScoringOpen) probeKeylessScoring();
  }

  /** Validate `apiKey` on an endpoint of the store, since the others may ignore it. */
  async function validateKey(apiKey) {
    showStatus("Checking…", "muted");
    const error = await sendRequest("GET", "groups").then(() => null, (requestError) => requestError);
    if (apiKey !== credentials.apiKey || error?.status === 401) return;
    if (error && error.parameters?.role !== "score") return showStatus(error.message, "error");
    wasAccepted = true;
    showStatus("The key is accepted.", "success");
  }

  function setApiKey(apiKey) {
    if (wasAccepted && apiKey !== credentials.apiKey) {
      wasAccepted = false;
      tenantLeft.emit();
    }
    credentials.apiKey = input.value = apiKey;
    saveSessionKey(apiKey);
    apiKeyChanged.emit();
    if (apiKey) validateKey(apiKey);
    else probeKeylessScoring();
  }

  apiKeyRejected.subscribe(handleRejection);
  tenantLeft.subscribe(() => {
    for (const nameInput of document.querySelectorAll("[data-tenant-name]")) nameInput.value = "";
  });
  form.onsubmit = () => setApiKey(input.value.trim());
  input.onblur = () => input.value.trim() !== credentials.apiKey && setApiKey(input.value.trim());
  addEventListener("hashchange", () => {
    const apiKey = takeKeyFromUrl();
    if (apiKey !== null) setApiKey(apiKey);
  });
  setApiKey(takeKeyFromUrl() ?? loadSessionKey());
}
