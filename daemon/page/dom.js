// Builds and updates elements. A string only ever becomes a text node, and the page's policy
// (Trusted Types) makes any other use of one throw.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} selector A tag and its classes, as in "p.notice.bad".
 * @param {Child[]} children
 */
export function element(selector, ...children) {
  const [tag = "", ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * Sets custom properties, which style.css turns into colours and lengths.
 * @template {ElementCSSInlineStyle} Styled
 * @param {Styled} target
 * @param {Record<string, string | number>} properties
 */
export function styled(target, properties) {
  for (const [name, value] of Object.entries(properties)) {
    target.style.setProperty(`--${name}`, String(value));
  }
  return target;
}

/**
 * @template {Element} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 */
export function find(selector, kind) {
  const found = document.querySelector(selector);
  if (found instanceof kind) return found;
  throw new Error(`index.html has no ${selector}`);
}

/**
 * Makes `parent` hold `children`, and keeps the nodes that are the same, so that a selection, the
 * focus and an open <details> last from one second to the next.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const wanted = [...element("div", ...children).childNodes];
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(fresh);
    else if (outlineOf(old) !== outlineOf(fresh)) old.replaceWith(fresh);
    else update(old, ...fresh.childNodes);
  });
  for (const surplus of [...parent.childNodes].slice(wanted.length)) surplus.remove();
}

/** @param {Node} node */
function outlineOf(node) {
  const attributes = node instanceof Element ? [...node.attributes] : [];
  const ours = attributes.filter(({ name }) => name !== "open");
  return JSON.stringify([node.nodeName, node.nodeValue, ours.map((a) => [a.name, a.value])]);
}

/**
 * Leaves out the facts that have no value.
 * @param {[string, Child][]} facts
 */
export function factList(facts) {
  const known = facts.filter(([, value]) => value);
  return element(
    "dl",
    ...known.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );
}

/**
 * @param {"bad" | "warn"} tone
 * @param {string} title
 * @param {?string} [text] Without it, there is no notice.
 */
export const notice = (tone, title, text) =>
  text ? element(`p.notice.${tone}`, element("b", title), " ", text) : null;

/** @param {number} share From 0 to 1. */
export const bar = (share) => element("span.bar", styled(element("i"), { share }));

const COLOUR_COUNT = 8; // as in style.css

/** @param {number} index */
export const colourAt = (index) => `var(--colour-${index % COLOUR_COUNT})`;

/** @param {string} colour */
export const swatch = (colour) => styled(element("i.swatch"), { colour });
