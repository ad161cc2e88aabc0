// Sends a picture to a model, and draws what it finds. The file goes as it is: the daemon and the
// browser both turn it by its EXIF, so the boxes fit the picture that is shown.
import { ask, causeOf, modelRoute } from "./api.js";
import { bar, colourAt, element, find, notice, styled, swatch, update } from "./dom.js";
import { formatCount, formatShare, formatTime } from "./format.js";

/**
 * @import { Model } from "./api.js"
 * @typedef {{x_min: number, y_min: number, x_max: number, y_max: number}} Box
 * @typedef {{label: string, confidence: number} & (Box | {})} Prediction
 * @typedef {{predictions: Prediction[], width: number, height: number}} Findings
 */

const modelChoice = find("#picture-model", HTMLSelectElement);
const fileChoice = find("#file", HTMLInputElement);
const dropZone = find("#drop", HTMLElement);
const pictureResult = find("#picture-result", HTMLElement);

/** @type {?{file: File, image: HTMLImageElement}} */
let picture = null;
let lastAttempt = new AbortController();

/** @param {Record<string, Model>} models */
export function showPictureModels(models) {
  const names = Object.keys(models).filter((name) => models[name]?.pictures);
  const chosen = modelChoice.value;
  update(modelChoice, ...names.map((name) => new Option(name, name)));
  if (names.includes(chosen) && modelChoice.value !== chosen) modelChoice.value = chosen;
  modelChoice.hidden = dropZone.hidden = !names.length;
  find("#no-picture-model", HTMLElement).hidden = names.length > 0;
}

/**
 * The picture on the page, or else a blank frame.
 * @returns {Promise<?Blob>}
 */
export function samplePicture() {
  if (picture) return Promise.resolve(picture.file);
  const canvas = Object.assign(document.createElement("canvas"), { width: 1280, height: 720 });
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg"));
}

export function forgetPicture() {
  lastAttempt.abort();
  if (picture) URL.revokeObjectURL(picture.image.src);
  picture = null;
  pictureResult.replaceChildren();
}

/**
 * @param {Findings} findings
 * @param {HTMLImageElement} image
 * @param {number} ns
 */
function findingsView({ predictions, width, height }, image, ns) {
  const labels = [...new Set(predictions.map(({ label }) => label))];
  const boxes = [];
  const lines = [];
  for (const found of predictions) {
    const colour = colourAt(labels.indexOf(found.label));
    const confidence = formatShare(found.confidence);
    const label = element("span", swatch(colour), found.label);
    const line = element("div.row.line", label, bar(found.confidence), element("span", confidence));
    lines.push(styled(line, { colour }));
    if (!("x_min" in found)) continue;
    const caption = element("span", `${found.label} ${confidence}`);
    caption.classList.toggle("leftwards", found.x_min > 0.7 * width);
    const box = element("div.box", caption);
    boxes.unshift(styled(box, { // so that the best lies on top
      colour,
      left: found.x_min / width,
      top: found.y_min / height,
      right: found.x_max / width,
      bottom: found.y_max / height,
    }));
  }
  const summary = `${formatCount(lines.length, "prediction")} in ${width} × ${height} pixels, ` +
    `after ${formatTime(ns)} with the upload`;
  // As with a PNG whose EXIF follows its pixels, which Chromium ignores.
  const shownShape = Math.sign(image.naturalWidth - image.naturalHeight);
  const isShownOtherwise = boxes.length > 0 && shownShape !== Math.sign(width - height);
  return element(
    "div",
    element("div.frame", image, ...(isShownOtherwise ? [] : boxes)),
    ...lines,
    element("p.quiet", summary),
    isShownOtherwise &&
      notice("warn", "No boxes:", "this browser does not show the picture as the daemon reads it."),
  );
}

async function predict() {
  if (!picture) return;
  const { file, image } = picture;
  lastAttempt.abort();
  const { signal } = lastAttempt = new AbortController();
  pictureResult.replaceChildren(element("div.frame.waiting", image));
  const start = performance.now();
  try {
    const route = modelRoute(modelChoice.value, "predict");
    /** @type {Findings} */
    const findings = await ask(route, { method: "POST", body: file, signal });
    const ns = (performance.now() - start) * 1e6;
    await image.decode().catch(() => {}); // what was found is worth listing all the same
    if (!signal.aborted) pictureResult.replaceChildren(findingsView(findings, image, ns));
  } catch (error) {
    if (!signal.aborted) update(pictureResult, notice("bad", `${file.name}:`, causeOf(error)));
  }
}

/** @param {?FileList} [files] */
function choosePicture(files) {
  const file = files?.[0];
  if (!file || !modelChoice.value) return;
  forgetPicture();
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file), alt: file.name });
  picture = { file, image };
  predict();
}

modelChoice.addEventListener("change", predict);
fileChoice.addEventListener("change", () => {
  choosePicture(fileChoice.files);
  fileChoice.value = ""; // or choosing the same file again would do nothing
});
document.addEventListener("paste", (event) => choosePicture(event.clipboardData?.files));
// Anywhere on the page, since a drop that missed would open the picture in its place.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  dropZone.classList.add("hovered");
});
document.addEventListener("dragleave", () => dropZone.classList.remove("hovered"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  dropZone.classList.remove("hovered");
  choosePicture(event.dataTransfer?.files);
});
