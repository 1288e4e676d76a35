// Collapsed sections are expanded while the page is printed.
let collapsedSections = [];
addEventListener("beforeprint", () => {
  collapsedSections = [...document.querySelectorAll("details:not([open])")];
  for (const section of collapsedSections) section.open = true;
});
addEventListener("afterprint", () => {
  for (const section of collapsedSections) section.open = false;
});

// The metrics at each stop of the threshold slider are precomputed by `build_slider_stops`.
const slider = document.getElementById("slider");
const stops = slider ? JSON.parse(document.getElementById("stops").textContent) : [];
const marker = document.getElementById("marker");

function renderStop() {
  const { counts, texts, position } = stops[slider.value];
  for (const element of document.querySelectorAll("[data-metric]")) {
    element.textContent = texts[element.dataset.metric];
  }
  document.querySelectorAll("#threshold td").forEach((cell, cellIndex) => {
    const count = counts[cellIndex];
    const rowTotal = count + counts[cellIndex ^ 1]; // The matrix is 2 × 2, in row-major order.
    cell.textContent = count.toLocaleString("en");
    cell.style.setProperty("--intensity", Math.sqrt(count / (rowTotal || 1)));
  });
  slider.setAttribute("aria-valuetext", texts.threshold);
  marker.hidden = !position;
  if (position) Object.assign(marker.style, { left: `${position[0]}%`, top: `${position[1]}%` });
}

if (slider) {
  slider.hidden = false;
  slider.oninput = renderStop;
  renderStop();
}
