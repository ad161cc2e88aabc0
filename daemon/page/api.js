// Requests to the daemon, and what the page reads of its replies (docs/protocol.md).

/**
 * @typedef {object} Model
 * @property {"READY" | "LOADING" | "UNAVAILABLE"} state
 * @property {boolean} loading
 * @property {?string} path
 * @property {number} requests
 * @property {number} memory_bytes
 * @property {Record<string, number>} kernels
 * @property {?string} version
 * @property {?string} digest
 * @property {?string} loaded_at
 * @property {?string} source
 * @property {?string} error
 * @property {?string} [warning]
 * @property {?string} [store_error]
 * @property {?string} [hidden_change]
 * @property {string} [device_error]
 * @property {Record<string, number>} [timed_ms]
 * @property {{node: string, reason: string}[]} [fallbacks]
 * @property {{general: boolean, reason: ?string, specialised: unknown[]}} [shapes]
 * @property {?Pick<Model, "kernels" | "fallbacks" | "device_error" | "shapes">} pictures
 */

/**
 * @typedef {object} Device
 * @property {string} kind
 * @property {string} name
 * @property {number} [cores]
 * @property {number} [vector_bits]
 * @property {number} [compute_units]
 * @property {number} [memory_bytes]
 * @property {string} [unusable]
 * @property {string} [note]
 */

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {boolean} ready
 * @property {number} uptime_seconds
 * @property {number} threads
 * @property {number} memory_bytes
 * @property {?number} max_memory_bytes
 * @property {?string} config_error
 * @property {string} config_source
 * @property {string[]} needs_restart
 * @property {Device[]} devices
 * @property {Record<string, Model>} models
 */

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} cause
   */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

// A browser that blocks cookies throws on any use of its storage. The token then lasts as long as
// the page.
function tabStorage() {
  try {
    return globalThis.sessionStorage;
  } catch {
    return null;
  }
}

let token = tabStorage()?.getItem("token") ?? "";

export const hasToken = () => token !== "";

/** @param {string} word */
export function setToken(word) {
  // A header holds bytes, and the token's file is UTF-8.
  token = String.fromCharCode(...new TextEncoder().encode(word.trim()));
  tabStorage()?.setItem("token", token);
}

/**
 * @template Reply
 * @param {string} route Relative, so that a proxy may serve the page under a prefix.
 * @param {RequestInit} [options]
 * @returns {Promise<Reply>}
 */
export async function ask(route, options) {
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  const response = await fetch(route, { ...options, headers, cache: "no-store" });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null); // a proxy's own errors are HTML
  throw new Refusal(response.status, body?.error ?? `HTTP status ${response.status}`);
}

/**
 * @param {string} name
 * @param {string} action
 */
export const modelRoute = (name, action) => `v2/models/${encodeURIComponent(name)}/${action}`;

/** @param {unknown} error */
export const causeOf = (error) =>
  error instanceof Refusal ? error.message : "It could not be sent, or the daemon did not answer.";
