/**
 * @file Element construction. Strings are inserted only as text nodes, so user data is never parsed as
 * markup.
 */

const getElement = (id) => document.getElementById(id);

function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

function createSvg(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

function createTableRow(heading, cells, attributes = {}) {
  const dataCells = cells.map((cell) => createHtml("td", {}, cell));
  return createHtml("tr", attributes, createHtml("th", { scope: "row" }, heading), ...dataCells);
}

function fillTable(table, headings, rows) {
  const headerRow = createHtml(
    "tr",
    {},
    ...headings.map((heading) => createHtml("th", { scope: "col" }, heading)),
  );
  table.replaceChildren(createHtml("thead", {}, headerRow), createHtml("tbody", {}, ...rows));
}

/** Paths centred on the origin, with a radius near 1. Classes differ in shape as well as colour. */
const MARKER_PATHS = [
  "M-.8-.8H.8V.8H-.8Z",
  "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0-1 0Z",
  "M0-1.2L1.15.85H-1.15Z",
  "M0-1.1L1.1 0L0 1.1L-1.1 0Z",
  "M0 1.2L1.15-.85H-1.15Z",
];

const getClassColour = (label) => config.colours[label % config.colours.length];

function createMarker(label, [x, y], radius) {
  return createSvg("path", {
    class: label % 3 ? "mark solid" : "mark hollow",
    d: MARKER_PATHS[label % MARKER_PATHS.length],
    transform: `translate(${x} ${y}) scale(${radius})`,
    color: getClassColour(label),
  });
}

function createIcon(shape) {
  return createSvg("svg", { class: "icon", viewBox: "-12 -12 24 24", "aria-hidden": true }, shape);
}
