// DOM construction. Strings become text nodes, so file names and tags are never parsed as markup.

export const getElement = (id) => document.getElementById(id);

/**
 * Create an element from a selector such as "p.note", optional properties, and children.
 * Arrays of children are flattened, and falsy children are skipped.
 */
export function createElement(selector, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  setChildren(element, ...children);
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
}

/** Set CSS custom properties, and return the element. */
export function setCssVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) {
    element.style.setProperty(`--${name}`, value);
  }
  return element;
}

/** Create a section with a heading, the controls beside it, and its content. */
export function createCard(heading, controls, ...children) {
  const toolbar = createElement(
    "div.toolbar",
    createElement("h2", heading),
    createElement("div.buttons", controls),
  );
  return createElement("section.card", toolbar, ...children);
}

/** Create a status message. `state` is "busy", "found", "empty", "partial" or "error". */
export function createNotice(state, ...lines) {
  const notice = createElement("p.notice", { role: "status" });
  setNotice(notice, state, ...lines);
  return notice;
}

export function setNotice(notice, state, ...lines) {
  notice.dataset.state = state;
  notice.textContent = lines.filter(Boolean).join("\n");
}

/**
 * Return a function that gives `parent` one child per key. A child whose key remains is kept in
 * place, so that it keeps the keyboard focus.
 */
export function createKeyedRenderer(parent, createChild) {
  let children = new Map();
  return (keys) => {
    const previous = children;
    children = new Map(keys.map((key) => [key, previous.get(key) ?? createChild(key)]));
    for (const [key, child] of previous) if (!children.has(key)) child.remove();
    let cursor = parent.firstChild;
    for (const child of children.values()) {
      if (child === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(child, cursor);
    }
  };
}
