// Page-wide events. Each one invalidates results that were computed before it.

function createEventChannel() {
  const listeners = [];
  return {
    subscribe: (listener) => listeners.push(listener),
    emit: () => listeners.forEach((listener) => listener()),
  };
}

/** Another API key is in use, and so possibly another tenant. */
export const apiKeyChanged = createEventChannel();

/** A previously accepted API key is being replaced, so names typed for its tenant are stale. Precedes `apiKeyChanged`. */
export const tenantLeft = createEventChannel();

/** The server answered 401 to the current API key. */
export const apiKeyRejected = createEventChannel();

/** This page wrote to the enrolled speakers, their recordings or their groups. */
export const storeChanged = createEventChannel();
