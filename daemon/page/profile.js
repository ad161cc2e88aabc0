// Times a model's kernels when asked to, and lists the slowest.
import { ask, causeOf, modelRoute } from "./api.js";
import { bar, element, notice } from "./dom.js";
import { formatCount, formatNumber, formatShare, formatTime } from "./format.js";
import { samplePicture } from "./picture.js";

/**
 * @typedef {{name: string, device: string, ns: number, flops: number}} Kernel
 * @typedef {{runs: number, kernels: Kernel[]}} Profile
 */

const LISTED_KERNELS = 8;

/**
 * @param {string} name
 * @param {boolean} takesPictures Then the program that matters is the one that resizes them too.
 * @returns {Promise<Profile | string>} A string is why there is none.
 */
export async function takeProfile(name, takesPictures) {
  const route = modelRoute(name, takesPictures ? "predict/profile" : "profile");
  const body = takesPictures ? await samplePicture() : null;
  return ask(route, { method: "POST", body }).catch(causeOf);
}

/** @param {Profile | string} profile */
export function profileView(profile) {
  if (typeof profile === "string") return notice("bad", "No profile:", profile);
  const total = profile.kernels.reduce((sum, kernel) => sum + kernel.ns, 0);
  const slowest = [...profile.kernels].sort((a, b) => b.ns - a.ns).slice(0, LISTED_KERNELS);
  const rows = slowest.map(({ name, device, ns, flops }) =>
    element(
      "li",
      element("span.name", device === "cpu" ? name : `${name} (${device})`),
      bar(ns / total || 0),
      element("b", formatShare(ns / total || 0)),
      element("span", formatTime(ns)),
      element("span.quiet", flops && ns ? `${formatNumber(flops / ns)} GFLOP/s` : ""),
    )
  );
  const count = profile.kernels.length;
  const caption = `${formatCount(count, "kernel")} in ${formatTime(total)}, the median of ` +
    formatCount(profile.runs, "run") + (count > rows.length ? `. The ${rows.length} slowest:` : "");
  return element("div.profile", element("b", caption), element("ol", ...rows));
}
