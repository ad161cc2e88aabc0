// Numbers as people read them.

/** @param {number} value */
export const formatNumber = (value) =>
  value.toLocaleString(
    "en",
    value < 100 ? { maximumSignificantDigits: 3 } : {
      maximumFractionDigits: 0,
    },
  );

/**
 * @param {number} value
 * @param {[size: number, name: string][]} units From the smallest.
 */
function inUnits(value, units) {
  const [size, name] = units.filter(([size], i) => i === 0 || value >= size).pop() ?? [1, ""];
  return `${formatNumber(value / size)}\u00a0${name}`;
}

/** @param {number} bytes */
export const formatBytes = (bytes) =>
  inUnits(bytes, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

/** @param {number} ns */
export const formatTime = (ns) => inUnits(ns, [[1e3, "µs"], [1e6, "ms"], [1e9, "s"]]);

/** @param {number} seconds */
export function formatUptime(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

/** @param {number} share From 0 to 1. */
export const formatShare = (share) => `${Math.round(share * 100)}%`;

/**
 * @param {number} count
 * @param {string} noun
 */
export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
