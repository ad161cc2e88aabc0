// Plots each model's rate and mean latency, from the differences between its statistics.
import { colourAt, element, find, styled, svgElement, swatch, update } from "./dom.js";
import { formatNumber, formatTime } from "./format.js";

/**
 * @typedef {{success: {count: number, ns: number}, fail: {count: number}}} Totals
 * @typedef {{model_stats: {name: string, inference_stats: Totals}[]}} Statistics
 * @typedef {{seconds: number, rate: number, failureRate: number, ns: number}} Sample
 * @typedef {{ticks: string[], heightOf: (sample: Sample) => number}} Scale Ticks from the top.
 */

const SPAN_SECONDS = 60;
// Over a longer time, as when the tab was hidden, a mean would pass for a steady load.
const GAP_SECONDS = 8;

/** @type {Map<string, {totals: Totals, seconds: number, samples: Sample[]}>} */
let histories = new Map();

/**
 * @param {string} name
 * @param {Totals} totals
 * @param {number} seconds
 */
function extendedHistory(name, totals, seconds) {
  const last = histories.get(name);
  if (!last) return { totals, seconds, samples: [] };
  const samples = last.samples.filter((sample) => sample.seconds >= seconds - SPAN_SECONDS);
  const elapsed = seconds - last.seconds;
  const successes = totals.success.count - last.totals.success.count;
  const failures = totals.fail.count - last.totals.fail.count;
  const hasRestarted = successes < 0 || failures < 0;
  if (hasRestarted || elapsed > GAP_SECONDS) {
    samples.push({ seconds, rate: NaN, failureRate: NaN, ns: NaN });
  } else {
    const ns = (totals.success.ns - last.totals.success.ns) / successes; // NaN while it is idle
    samples.push({ seconds, rate: successes / elapsed, failureRate: failures / elapsed, ns });
  }
  return { totals, seconds, samples };
}

/**
 * @param {Sample[]} samples
 * @returns {Scale}
 */
function rateScale(samples) {
  const most = Math.max(1, ...samples.map((sample) => sample.rate || 0));
  const power = 10 ** Math.floor(Math.log10(most));
  const top = power * ([1, 2, 4, 6].find((step) => step * power >= most) ?? 10);
  return { ticks: [top, top / 2, 0].map(formatNumber), heightOf: ({ rate }) => rate / top };
}

/**
 * Logarithmic, since a wake word and an encoder differ by thousands.
 * @param {Sample[]} samples
 * @returns {Scale}
 */
function latencyScale(samples) {
  const logs = samples.filter(({ ns }) => ns > 0).map(({ ns }) => Math.log10(ns));
  if (!logs.length) logs.push(6);
  const low = Math.floor(Math.min(...logs));
  const high = Math.floor(Math.max(...logs)) + 1;
  const decades = high - low;
  return {
    ticks: Array.from({ length: decades + 1 }, (_, i) => formatTime(10 ** (high - i))),
    heightOf: ({ ns }) => (Math.log10(ns) - low) / decades,
  };
}

/**
 * A long gap breaks the line. A value that stands alone becomes a dot.
 * @param {Sample[]} samples
 * @param {Scale} scale
 * @param {number} now
 */
function pathThrough(samples, scale, now) {
  let path = "";
  let lastSeconds = -Infinity;
  for (const sample of samples) {
    const height = scale.heightOf(sample);
    if (!Number.isFinite(height)) continue;
    const point = `${1 - (now - sample.seconds) / SPAN_SECONDS},${1 - height}`;
    path += sample.seconds - lastSeconds <= GAP_SECONDS ? `L${point}` : `M${point}h0.0001`;
    lastSeconds = sample.seconds;
  }
  return path;
}

/**
 * @param {string} title
 * @param {string} latest
 * @param {{colour: string, samples: Sample[]}[]} lines
 * @param {(samples: Sample[]) => Scale} scaleFor
 * @param {number} now
 */
function plot(title, latest, lines, scaleFor, now) {
  const scale = scaleFor(lines.flatMap((line) => line.samples));
  const paths = lines.map(({ colour, samples }) =>
    styled(svgElement("path", { d: pathThrough(samples, scale, now) }), { colour })
  );
  const rules = scale.ticks.map((_, i) => `M0,${i / (scale.ticks.length - 1)}H1`).join("");
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" };
  return element(
    "figure.plot",
    element("figcaption", element("h2", title), element("strong", latest)),
    element("div.y-axis", ...scale.ticks.map((tick) => element("span", tick))),
    svgElement("svg", frame, svgElement("path", { class: "grid", d: rules }), ...paths),
    element("div.x-axis", element("span", `${SPAN_SECONDS} s ago`), element("span", "now")),
  );
}

/**
 * @param {Statistics} statistics
 * @param {string[]} names Of all models. Their order gives the colours.
 */
export function showTraffic(statistics, names) {
  const now = performance.now() / 1000;
  histories = new Map(statistics.model_stats.map(({ name, inference_stats }) => [
    name,
    extendedHistory(name, inference_stats, now),
  ]));
  const lines = names.flatMap((name, index) => {
    const samples = histories.get(name)?.samples;
    return samples ? [{ name, colour: colourAt(index), samples }] : [];
  });
  const latest = lines.flatMap(({ samples }) => samples.slice(-1)).filter(({ rate }) => rate >= 0);
  const rate = latest.reduce((sum, { rate }) => sum + rate, 0);
  const busyNs = latest.reduce((sum, { rate, ns }) => sum + (rate && rate * ns), 0);
  const legend = lines.map(({ name, colour, samples }) => {
    const failing = samples.at(-1)?.failureRate;
    const failures = failing ? element("b.bad", ` ${formatNumber(failing)} failing/s`) : null;
    return element("li", swatch(colour), name, failures);
  });
  update(
    find("#traffic", HTMLElement),
    plot("Answers a second", latest.length ? formatNumber(rate) : "–", lines, rateScale, now),
    plot("Mean latency", rate ? formatTime(busyNs / rate) : "–", lines, latencyScale, now),
    element("ul.legend", ...legend),
  );
}
