// HTTP client of the voxllr API. URLs are relative, so the page also works under a proxy's path prefix.

import { apiKeyRejected, storeChanged } from "./events.js";
import { formatMessage } from "./messages.js";

const HEALTH_CHECK_TIMEOUT_MS = 3000;
const NO_RESPONSE = 0; // the `status` of a request without an HTTP response

export const credentials = { apiKey: "" };

export class ApiError extends Error {
  /** Takes the fields of a problem document or of a stream's `error` message. */
  constructor({ status = NO_RESPONSE, code, parameters = {}, detail }) {
    super(formatMessage({ code, parameters, detail }));
    Object.assign(this, { status, code, parameters });
  }

  get isRetryable() {
    return [NO_RESPONSE, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** Create the error for a `problem` that was returned to a request with `apiKey`. */
export function createApiError(problem, apiKey) {
  if (problem.status === 401 && apiKey === credentials.apiKey) apiKeyRejected.emit();
  return new ApiError(problem);
}

const getNonEmptyEntries = (fields) => Object.entries(fields).filter(([, value]) => value !== "" && value != null);

export const buildUrl = (path, query = {}) =>
  new URL(`v1/${path}?${new URLSearchParams(getNonEmptyEntries(query))}`, document.baseURI);

/** Template tag that percent-encodes each path segment: encodePath`speakers/${id}`. */
export function encodePath(literals, ...segments) {
  if (segments.some((segment) => /^\.{0,2}$|\//.test(segment))) {
    throw new Error("A name cannot be blank, contain a slash, or be only one or two dots.");
  }
  return String.raw(literals, ...segments.map(encodeURIComponent));
}

/** Throw if a File in `form` has changed on disk since it was chosen, which `fetch` would report as a network error. */
async function validateFiles(form = {}) {
  for (const file of Object.values(form).filter((value) => value instanceof File)) {
    try {
      await file.slice(0, 1).arrayBuffer();
    } catch {
      throw new Error(`${file.name} cannot be read. If it was renamed, moved, changed or deleted, choose it again.`);
    }
  }
}

async function isServerReachable() {
  const signal = AbortSignal.timeout(HEALTH_CHECK_TIMEOUT_MS);
  return fetch(new URL("healthz", document.baseURI), { signal }).then((response) => response.ok, () => false);
}

/** Resolve to the body of `response`, under the name that its Content-Disposition header suggests, if any. */
async function readFile(response) {
  const [, encodedName = ""] = response.headers.get("Content-Disposition")?.match(/filename\*=UTF-8''([^;]+)/) ?? [];
  const blob = await response.blob();
  return new File([blob], decodeURIComponent(encodedName), { type: blob.type });
}

/** Resolve to the response body: an object for JSON, otherwise a File. Empty `form` and `query` fields are omitted. */
export async function sendRequest(method, path, { form, query, signal } = {}) {
  const { apiKey } = credentials;
  const isValidHeaderValue = /^[\x20-\xff]*$/.test(apiKey);
  if (!isValidHeaderValue) throw createApiError({ status: 401, code: "invalid_key" }, apiKey);
  const headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  const body = form && new FormData();
  for (const [name, value] of getNonEmptyEntries(form ?? {})) body.append(name, value);
  await validateFiles(form);

  let response, content;
  try {
    response = await fetch(buildUrl(path, query), { method, body, headers, signal });
    const isJson = response.status !== 204 && response.headers.get("Content-Type")?.includes("json");
    content = await (isJson ? response.json() : readFile(response));
  } catch (error) {
    if (signal?.aborted) throw error;
    await validateFiles(form); // A file may have changed during the upload.
    throw new ApiError({ code: (await isServerReachable()) ? "request_interrupted" : "server_unreachable" });
  }
  if (response.ok) return content;
  const { code, parameters, detail = `the server answered with the status ${response.status}` } = content;
  throw createApiError({ status: response.status, code, parameters, detail }, apiKey);
}

/** Send a request that writes to the store, and emit `storeChanged` if the write may have been committed. */
export async function sendStoreUpdate(method, path, options) {
  try {
    const response = await sendRequest(method, path, options);
    storeChanged.emit();
    return response;
  } catch (error) {
    if (error.code === "request_interrupted") storeChanged.emit();
    throw error;
  }
}
