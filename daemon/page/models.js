// The list of models.
import { colourAt, element, factList, find, notice, styled, swatch, update } from "./dom.js";
import { formatBytes, formatCount, formatNumber, formatTime } from "./format.js";
import { profileView, takeProfile } from "./profile.js";

/** @import { Model } from "./api.js" */

const modelsSection = find("#models", HTMLElement);

/** @type {Record<string, Model>} */
let shownModels = {};
/**
 * The open profiles, each of one load of its model. It is null while it is being taken.
 * @type {Map<string, {loadedAt: ?string, profile: ?Awaited<ReturnType<typeof takeProfile>>}>}
 */
const profiles = new Map();

/** @param {Model} model */
function statePill({ state, loading, error }) {
  if (state === "READY") return element("span.pill.good", loading ? "Ready, updating" : "Ready");
  if (state === "LOADING") return element("span.pill.warn", "Loading");
  return error ? element("span.pill.bad", "Failed") : element("span.pill", "Unloaded");
}

/** @param {Model} model */
function modelFacts(model) {
  const { shapes, loaded_at } = model;
  const specialised = shapes?.general ? shapes.specialised.length : 0;
  const kernels = Object.entries(model.kernels).map(([device, count]) => `${count} on ${device}`);
  const times = Object.entries(model.timed_ms ?? {})
    .map(([device, ms]) => `${formatTime(ms * 1e6)} on ${device}`);
  /** @type {Intl.DateTimeFormatOptions} */
  const brief = { dateStyle: "medium", timeStyle: "short" };
  return factList([
    ["Version", `${model.version}, from ${model.source?.replace("_", " ")}`],
    ["Loaded", loaded_at && new Date(loaded_at).toLocaleString(undefined, brief)],
    ["Digest", model.digest && element("code.digest", model.digest)],
    ["Requests", formatNumber(model.requests)],
    ["Memory", formatBytes(model.memory_bytes)],
    ["Kernels", kernels.join(", ")],
    ["Timed", times.join(", ")],
    ["Specialised", specialised > 0 && formatCount(specialised, "shape")],
  ]);
}

/** @param {Model} model */
function modelNotices(model) {
  const failed = model.state === "READY" ? "The last update failed:" : "It did not load:";
  const fallbacks = model.fallbacks?.map(({ node, reason }) => element("li", `${node}: ${reason}`));
  return element(
    "div",
    notice("bad", failed, model.error),
    notice("warn", "Warning:", model.warning),
    notice("warn", "It is not on its device:", model.device_error),
    notice("warn", "It would not survive a restart:", model.store_error),
    notice("warn", "A push hides a change to", model.hidden_change),
    notice("warn", "New shapes may wait:", model.shapes?.reason),
    !!fallbacks?.length && element(
      "details",
      element("summary", `${formatCount(fallbacks.length, "node")} left to the CPU`),
      element("ul", ...fallbacks),
    ),
  );
}

/**
 * @param {[string, Model]} entry
 * @param {number} index
 */
function modelView([name, model], index) {
  const serves = model.state === "READY";
  // A model that takes pictures has a second program for them, whose placement is the one shown.
  const placed = { ...model, ...model.pictures };
  const open = profiles.get(name);
  const button = element("button", !open ? "Profile" : open.profile ? "Hide profile" : "Timing…");
  button.dataset.profile = name;
  const view = element(
    "article",
    element(
      "div.row",
      element("h3", swatch(colourAt(index)), name),
      statePill(model),
      serves && button,
    ),
    element("p.quiet.path", model.path),
    serves && modelFacts(placed),
    modelNotices(placed),
    open?.profile ? profileView(open.profile) : null,
  );
  return styled(view, { colour: colourAt(index) });
}

/** @param {Record<string, Model>} models */
export function showModels(models) {
  shownModels = models;
  for (const [name, { loadedAt }] of profiles) {
    if (models[name]?.loaded_at !== loadedAt) profiles.delete(name);
  }
  const views = Object.entries(models).map(modelView);
  const none = !views.length && element("p.quiet", "The config names none.");
  update(modelsSection, element("h2", "Models"), none, ...views);
}

modelsSection.addEventListener("click", async ({ target }) => {
  const name = target instanceof HTMLElement ? target.dataset.profile : undefined;
  if (name === undefined) return;
  if (!profiles.delete(name)) {
    profiles.set(name, { loadedAt: shownModels[name]?.loaded_at ?? null, profile: null });
  }
  const open = profiles.get(name);
  showModels(shownModels);
  if (!open) return;
  open.profile = await takeProfile(name, Boolean(shownModels[name]?.pictures));
  showModels(shownModels);
});
