// The status page: asks the daemon once a second, and for the token when the daemon wants it.
import { ask, hasToken, Refusal, setToken } from "./api.js";
import { element, find, notice, update } from "./dom.js";
import { formatCount, formatUptime } from "./format.js";
import { showDevices, showMemory } from "./machine.js";
import { showModels } from "./models.js";
import { forgetPicture, showPictureModels } from "./picture.js";
import { showTraffic } from "./traffic.js";

/**
 * @import { Status } from "./api.js"
 * @import { Statistics } from "./traffic.js"
 */

const POLL_MS = 1000;
const PATIENCE_MS = 5000;

const main = find("main", HTMLElement);
const summary = find("#summary", HTMLElement);
const notices = find("#notices", HTMLElement);
const login = find("#login", HTMLFormElement);
const tokenInput = find("#token", HTMLInputElement);

let lastAnswer = new Date();

/**
 * @param {Status} status
 * @param {Statistics} statistics
 */
function showStatus(status, statistics) {
  const uptime = formatUptime(status.uptime_seconds);
  const failures = Object.values(status.models).filter((model) => model.error).length;
  update(
    summary,
    status.ready ? element("span.pill.good", "Ready") : element("span.pill.warn", "Not ready"),
    failures > 0 && element("span.pill.bad", formatCount(failures, "failed load")),
    element(
      "span.quiet",
      `${status.version} · up ${uptime} · ${formatCount(status.threads, "thread")}`,
    ),
  );
  update(
    notices,
    notice("bad", "The config was refused:", status.config_error),
    status.config_source === "last_good" &&
      notice("warn", "Running on the last good config,", "not the one in the file."),
    notice("warn", "These changes need a restart:", status.needs_restart.join(", ")),
  );
  showTraffic(statistics, Object.keys(status.models));
  showModels(status.models);
  showPictureModels(status.models);
  showMemory(status);
  showDevices(status.devices);
  login.hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  lastAnswer = new Date();
}

/** @param {unknown} error */
function showUnreachable(error) {
  console.warn(error);
  const cause = error instanceof Refusal ? ` (${error.message})` : "";
  const since = lastAnswer.toLocaleTimeString();
  update(summary, element("span.pill.bad", "Unreachable"));
  update(notices, notice("bad", "The daemon is unreachable", `since ${since}${cause}. Retrying…`));
  main.classList.add("stale");
}

async function askForToken() {
  update(summary);
  update(notices);
  forgetPicture();
  main.hidden = true;
  login.hidden = false;
  find("#wrong-token", HTMLElement).hidden = !hasToken();
  tokenInput.focus();
  await nextEvent(login, "submit");
  setToken(tokenInput.value);
  login.reset();
}

/**
 * @param {EventTarget} target
 * @param {string} type
 */
const nextEvent = (target, type) =>
  new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

async function refresh() {
  const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
  /** @type {[Status, Statistics]} */
  const replies = await Promise.all([ask("status", options), ask("v2/models/stats", options)]);
  showStatus(...replies);
}

async function poll() {
  for (;;) {
    try {
      await refresh();
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) {
        await askForToken();
        continue;
      }
      showUnreachable(error);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) await nextEvent(document, "visibilitychange");
  }
}

login.addEventListener("submit", (event) => event.preventDefault());
poll();
