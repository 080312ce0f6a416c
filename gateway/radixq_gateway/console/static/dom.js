// Building and updating elements. A string is always text, so nobody's prompt can become markup.

const isShown = (value) => value !== null && value !== undefined && value !== false;
const listed = (children) => children.flat(Infinity).filter(isShown);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // the CSP forbids the attribute
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...listed(children));
  return element;
}

/** An element from a name such as "p.muted.small". Null and false children are left out. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function show(parent, ...children) {
  parent.replaceChildren(...listed(children));
}

/**
 * Like `show`, but it edits the nodes that are there, so that a refresh keeps the reader's focus,
 * selection and scrolling. They keep their old listeners too.
 */
export function update(parent, ...children) {
  const wanted = listed(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old instanceof Text) old.data = fresh.data;
    else {
      copyAttributes(fresh, old);
      update(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
  }
}
