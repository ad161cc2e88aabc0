// Memory and devices.
import { ask } from "./api.js";
import { colourAt, element, find, styled, swatch, update } from "./dom.js";
import { formatBytes, formatCount } from "./format.js";

/** @import { Device, Status } from "./api.js" */

/** @param {Status} status */
export function showMemory({ models, memory_bytes: used, max_memory_bytes: limit }) {
  const parts = Object.entries(models)
    .map(([name, model], index) => ({ name, bytes: model.memory_bytes, colour: colourAt(index) }))
    .filter(({ bytes }) => bytes);
  // Weights that two models share count for both, so theirs can be more than the whole.
  const ofModels = parts.reduce((sum, { bytes }) => sum + bytes, 0);
  if (used > ofModels) {
    parts.push({ name: "Workspaces and buffers", bytes: used - ofModels, colour: "var(--quiet)" });
  }
  const perByte = used / (limit ?? used) / Math.max(used, ofModels);
  const total = formatBytes(used) + (limit ? ` of ${formatBytes(limit)}` : "");
  update(
    find("#memory", HTMLElement),
    element("div.row", element("h2", "Memory"), element("strong", total)),
    element(
      "div.bar.stacked",
      ...parts.map(({ bytes, colour }) => styled(element("i"), { colour, share: bytes * perByte })),
    ),
    ...parts.map(({ name, bytes, colour }) =>
      element(
        "div.row.line",
        element("span", swatch(colour), name),
        element("span.quiet", formatBytes(bytes)),
      )
    ),
  );
}

/** @param {Device} device */
function deviceView(device) {
  const facts = [
    device.cores && formatCount(device.cores, "core"),
    device.vector_bits && `${device.vector_bits}-bit vectors`,
    device.compute_units && formatCount(device.compute_units, "compute unit"),
    device.memory_bytes && formatBytes(device.memory_bytes),
    device.unusable ?? device.note,
  ];
  return element(
    "div.device",
    element(device.unusable ? "span.pill" : "span.pill.good", device.kind),
    element("div", device.name, element("p.quiet", facts.filter(Boolean).join(" · "))),
  );
}

/** @param {Device[]} devices */
export function showDevices(devices) {
  update(find("#device-list", HTMLElement), ...devices.map(deviceView));
}

// Opening the drivers takes time and memory, so it is left to the user. /status then lists them.
const surveyButton = find("#survey", HTMLButtonElement);
surveyButton.addEventListener("click", async () => {
  surveyButton.disabled = true;
  surveyButton.hidden = await ask("devices").then(() => true, () => false);
  surveyButton.disabled = false;
});
