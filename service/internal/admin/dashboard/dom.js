// All text reaches the page as text nodes. Nothing here, or elsewhere, parses a string as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// write leaves equal text alone, so that a selection lasts and a screen reader does not repeat itself.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
