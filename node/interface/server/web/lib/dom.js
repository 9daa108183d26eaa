// Describing elements, and bringing the document in line with a description.
//
// Only what differs is touched, so an update leaves focus, selection, scrolling and typed text
// alone. A string is always text: nothing here parses markup.

/**
 * Attributes, `on…` handlers, a `style` of properties, and a `key` that tells siblings apart.
 * @typedef {Record<string, unknown>} Props
 * @typedef {{ tag: string, props: Props, children: Item[] }} Description
 * @typedef {Description | Element | string} Item
 * @typedef {Item | number | false | null | undefined | Content[]} Content
 */

const SVG = "http://www.w3.org/2000/svg";

/** Controls, and the marks that could make a name read as another. */
const UNPRINTABLE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @type {WeakMap<Node, Description>} */
const described = new WeakMap();

/** @param {string} text */
export const printable = (text) => text.replace(UNPRINTABLE, "\ufffd");

/**
 * @param {string} selector A tag and its classes, such as `p.hint`.
 * @param {Props} [props]
 * @param {Content[]} children
 * @returns {Description}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || null }, children: items(children) };
}

/**
 * Makes this an element's content.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function render(parent, ...content) {
  const wanted = items(content);
  const spare = Map.groupBy(parent.childNodes, (node) => identity(described.get(node) ?? node));
  const nodes = wanted.map((item) => update(spare.get(identity(item))?.shift(), item, parent));
  // What goes, goes first, so that what stays need not move: that would cost it the focus.
  const gone = [...spare.values()].flat();
  const losesFocus = gone.some((node) => node.contains(document.activeElement));
  gone.forEach((node) => node.remove());
  if (losesFocus && parent instanceof HTMLElement) {
    // The keyboard goes on from here, and not from the top of the page.
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Content[]} content
 * @returns {Item[]}
 */
function items(content) {
  return content.flatMap((item) => {
    if (Array.isArray(item)) return items(item);
    return typeof item === "number" ? String(item) : item || [];
  });
}

/** @param {Item | Node} item */
function identity(item) {
  if (typeof item === "string" || item instanceof Text) return "text";
  return item instanceof Node ? item : `${item.tag} ${item.props.key ?? ""}`;
}

/**
 * @param {ChildNode | undefined} node
 * @param {Item} item
 * @param {Element} parent
 * @returns {ChildNode}
 */
function update(node, item, parent) {
  if (item instanceof Element) return item;
  if (typeof item === "string") {
    const text = printable(item);
    if (node && node.nodeValue !== text) node.nodeValue = text;
    return node ?? new Text(text);
  }
  const isSvg = item.tag === "svg" || parent.namespaceURI === SVG;
  const element = /** @type {HTMLElement} */ (
    node ?? (isSvg ? document.createElementNS(SVG, item.tag) : document.createElement(item.tag))
  );
  const old = described.get(element)?.props ?? {};
  for (const name of Object.keys({ ...old, ...item.props })) {
    if (old[name] !== item.props[name]) setProp(element, name, item.props[name]);
  }
  described.set(element, item);
  render(element, item.children);
  // A list can take a value only once it has its options.
  if (element instanceof HTMLSelectElement && "value" in item.props) {
    if (element.value !== item.props.value) element.value = String(item.props.value);
  }
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function setProp(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) Object.assign(element, { [name]: value });
  else if (name === "style") {
    for (const [key, it] of Object.entries(value ?? {})) element.style.setProperty(key, it);
  } else if (value === false || value === null || value === undefined)
    element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/**
 * What the control behind an event holds.
 * @param {Event} event
 */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;
