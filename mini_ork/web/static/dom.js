// Views describe elements with `h`; `render` changes only what differs. So focus, scroll, selection, open <details> and
// typed text outlive an update. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `h("a.button.quiet", {href}, "text")`. Attributes are optional; `key` names a child that may move. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...props } = isProps(rest[0]) ? rest.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || undefined;
  return new Description(tag, `${tag}.${classes[0] ?? ""}#${key ?? ""}`, props, rest);
}

class Description {
  constructor(tag, identity, props, children) {
    Object.assign(this, { tag, identity, props, children });
  }
}

const isProps = (value) => value?.constructor === Object;
const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";
const identityOf = (node) => described.get(node)?.identity;

export function render(parent, ...children) {
  const wanted = children.flat(Infinity).filter(isShown);
  const spare = Map.groupBy([...parent.childNodes].reverse(), identityOf);
  const nodes = wanted.map((child) => spare.get(child.identity)?.pop() ?? create(parent, child));
  for (const node of [...spare.values()].flat()) {
    if (node.contains(document.activeElement)) holdFocus(parent);
    node.remove();
  }
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, wanted[index]);
  });
}

/** When what had the focus goes, its container takes it: Tab goes on from there, and Enter presses nothing. */
export function holdFocus(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, child) {
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  if (described.get(node) === child) return; // A view may keep the description of a large part that has not changed.
  const before = described.get(node)?.props ?? {};
  described.set(node, child);
  render(node, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (before[name] !== child.props[name]) assign(node, name, child.props[name]);
  }
}

function assign(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "value") node.value !== value && (node.value = value ?? "");
  else if (name === "style")
    node.style.cssText = value ?? ""; // The page's policy forbids the attribute.
  else if (value === undefined || value === null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
