// Everything on the page is built here, from elements and text nodes, so that
// a minion's text is never parsed as markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// An attribute that is a function listens for the event of that name.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

// nodes drops what is left of `condition && child`.
function nodes(children) {
  return children.flat(Infinity).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child)));
}

// show makes children the content of parent. It changes only what differs, so
// that focus and selected text outlive a refresh.
export function show(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patch(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(old, node) {
  if (old instanceof Text) {
    old.data = node.data;
    return;
  }
  if (held(old, node)) {
    for (const row of old.children) {
      const fresh = [...node.children].find((other) => other.dataset.key === row.dataset.key);
      if (fresh) patch(row, fresh);
    }
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, [...node.childNodes]);
}

// The rows of a live list keep their places while someone is about to open one.
// Their figures still change, and so does the list if another is asked for.
const held = (old, node) => old.dataset.live !== undefined && old.dataset.live === node.dataset.live &&
  (old.querySelector(':focus-visible') !== null || (matchMedia('(hover)').matches && old.matches(':hover')));

// A tone is good, warning, critical, info or none. Each has a shape as well as a colour.
export const badge = (tone, text) => html('span', { class: `badge ${tone}` }, text);

export const muted = (...children) => html('span', { class: 'muted' }, children);

// mono is for ids, addresses and function names.
export const mono = (text) => text && html('span', { class: 'id' }, text);

// joined puts a separator between those items that are there.
export const joined = (items, separator = ' · ') => items.filter(Boolean).map((item, i) => [i > 0 && separator, item]);

// prose sets the `commands` of a sentence as code.
export const prose = (text) => text.split('`').map((part, i) => (i % 2 ? html('code', {}, part) : part));

// bar is a rectangle between two fractions of its drawing's width. However short, it can be seen.
export function bar(kind, from, to, title) {
  const width = Math.max(to - from, 0.004);
  const percent = (fraction) => `${(fraction * 100).toFixed(2)}%`;
  return svg('rect', { class: kind, x: percent(Math.min(from, 1 - width)), width: percent(width), height: '100%' },
    title && svg('title', {}, title));
}
