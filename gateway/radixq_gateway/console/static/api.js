// Calls to the gateway.

import { storedKey } from "./session.js";

const PATIENCE_MS = 20_000;
const KEY_CHECK_MS = 1000;
const REFUSALS = ["invalid_api_key", "admin_token_required", "admin_required", "metrics_only"];

/** It gets a "refused" event, with the error as its detail, when a call needs a better key. */
export const access = new EventTarget();

export class ApiError extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
  }
}

/** A successful response. With a `body` it is a POST. */
export async function call(path, { body, signal } = {}) {
  const headers = storedKey() ? { authorization: `Bearer ${storedKey()}` } : {};
  const method = body ? "POST" : "GET";
  let response;
  try {
    // Prompts must not stay in the browser's cache after a sign-out.
    const options = { method, headers, signal, cache: "no-store" };
    response = await fetch(path, { ...options, body: JSON.stringify(body) });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError({ message: "The gateway does not answer.", code: "unreachable" });
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => null); // a proxy's error is not ours
  const error = new ApiError(
    answer?.error ?? { message: `The answer was HTTP ${response.status}.` },
  );
  if (REFUSALS.includes(error.code) && !signal?.aborted) {
    access.dispatchEvent(new CustomEvent("refused", { detail: error }));
  }
  throw error;
}

/** One of the console's own routes, as JSON. */
export async function read(path, query, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  const response = await call(`console/api/${path}?${new URLSearchParams(query)}`, {
    signal: limited,
  });
  return response.json();
}

/** Keep asking whether the key still works, even in a hidden tab. A refusal reaches `access`. */
export async function watchKey(signal) {
  while (!signal.aborted) {
    const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
    // Pages report outages themselves.
    await call("console/api/session", { signal: limited }).catch(() => {});
    await new Promise((resume) => setTimeout(resume, KEY_CHECK_MS));
  }
}
