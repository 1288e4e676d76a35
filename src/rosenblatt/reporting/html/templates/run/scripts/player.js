/**
 * @file The player. It has one slide per step, and a last one for the two-gate solution if the run has one.
 */

const DEBOUNCE_DELAY_MS = 150;

const state = {
  problem: null,
  run: null,
  formatter: null,
  slideIndex: 0,
  playTimerId: null,
  debounceTimerId: null,
};

const getLastSlideIndex = () => state.run.steps.length - (state.run.twoGateSolution ? 0 : 1);
const getCurrentStep = () => state.run.steps[state.slideIndex] ?? state.run.steps.at(-1);

function loadRunIntoPlayer(problem, run, slideIndex) {
  const formatter = new RunFormatter(problem, run);
  Object.assign(state, { problem, run, formatter });
  setPlaying(false);
  getElement("headline").textContent = formatter.formatHeadline();
  getElement("convergence").textContent = formatter.explainConvergence();
  const scoreTitle = formatter.isBinary ? "Score" : "Margin over the best other class";
  const [xTitle, yTitle = ""] =
    problem.inputCount <= 2 ? truncateNames(problem.inputNames, 70) : ["Row", scoreTitle];
  getElement("x-title").textContent = xTitle;
  getElement("y-title").textContent = yTitle;
  getElement("slider").max = getLastSlideIndex();
  renderResult();
  showSlide(slideIndex);
}

function showSlide(slideIndex, { isAnimated = false } = {}) {
  const previousStep = getCurrentStep();
  state.slideIndex = clampValue(slideIndex, 0, getLastSlideIndex());
  const step = getCurrentStep();
  const view = buildView(step, isAnimated && step !== previousStep ? previousStep.units : null);
  const isBoundaryVisible = drawPlot(view);
  const note = hasZeroWeights(step)
    ? "There is no line, as the inputs' weights are 0."
    : "The line is out of view.";
  getElement("plot-note").textContent = isBoundaryVisible ? "" : note;
  renderLegend(view);
  drawErrorCurve(state.run, step);
  renderStepCard(view);
  renderControls();
  // The long table and the URL are debounced, so that dragging stays smooth.
  clearTimeout(state.debounceTimerId);
  state.debounceTimerId = setTimeout(() => {
    renderStepTable();
    updateUrl();
  }, DEBOUNCE_DELAY_MS);
}

const hasZeroWeights = (step) =>
  step.units.every(([, ...weights]) => weights.every((weight) => weight.sign === 0));

/**
 * Return everything that `drawPlot` needs. If `transitionUnits` is given, the boundary is animated from them.
 */
function buildView(step, transitionUnits) {
  const { problem, run, formatter, slideIndex } = state;
  const twoGateSolution = slideIndex === run.steps.length ? run.twoGateSolution : null;
  const isManual = problem.pick === "hand";
  const pocketStep = run.stopReason === "limit" && !twoGateSolution ? findPocketStep(slideIndex) : null;
  const isEditableStart = config.isEditable && !step.update;
  const highlightsErrors = !twoGateSolution && (isManual || (isEditableStart && !hasZeroWeights(step)));
  return {
    problem,
    steps: run.steps,
    step,
    twoGateSolution,
    pocketStep: pocketStep === step ? null : pocketStep,
    conflict: run.conflict,
    updateRows: isManual || twoGateSolution ? [] : step.rows,
    errorRows: highlightsErrors ? findMisclassifiedRows(problem, step.units) : [],
    isDraggable: isEditableStart && formatter.isBinary,
    transitionUnits,
  };
}

/** Return the first step with the fewest errors, up to and including `stepIndex`. */
function findPocketStep(stepIndex) {
  const steps = state.run.steps.slice(0, stepIndex + 1);
  return steps.reduce((best, step) => (step.errorCount < best.errorCount ? step : best));
}

function renderStepCard({ step, twoGateSolution }) {
  const { run, formatter, slideIndex } = state;
  const description = twoGateSolution
    ? formatter.describeTwoGateSolution(twoGateSolution)
    : formatter.describeStep(step);
  for (const id of ["title", "explanation", "calculation"]) getElement(id).textContent = description[id];
  const pocketStep = run.stopReason === "limit" ? findPocketStep(slideIndex) : null;
  getElement("outcome").textContent = twoGateSolution ? "" : formatter.describeOutcome(step, pocketStep);
  const rows = description.tableRows.map(([heading, cells, className = ""]) =>
    createTableRow(heading, cells, { class: className }),
  );
  fillTable(getElement("update"), description.tableHeadings ?? ["", ...formatter.weightNames], rows);
  getElement("slider").setAttribute("aria-valuetext", description.title);
}

function renderControls() {
  const { problem, run, slideIndex } = state;
  getElement("two-lines").hidden = !run.twoGateSolution || slideIndex !== run.steps.length - 1;
  getElement("hint").hidden =
    !config.isEditable || slideIndex > 0 || problem.pick === "hand" || !run.updateCount;
  getElement("tooltip").hidden = true;
  getElement("slider").value = slideIndex;
  // Unlike `disabled`, aria-disabled keeps the keyboard focus on the button.
  getElement("back").setAttribute("aria-disabled", slideIndex === 0);
  getElement("next").setAttribute("aria-disabled", slideIndex === getLastSlideIndex());
}

function renderLegend({ problem, updateRows, errorRows, conflict }) {
  const { formatter } = state;
  const isPlanar = problem.inputCount <= 2;
  const findLine = (className) => document.querySelector(`#lines .${className}:not([points=""])`);
  const createLine = (className, color = "inherit") =>
    createSvg("path", { d: "M-12 0H12", class: className, color });
  const createCircle = (className, r) => createSvg("circle", { r, class: className });
  const entries = [];
  const addEntry = (shape, text) => entries.push(createHtml("li", {}, createIcon(shape), text));

  formatter.classNames.forEach((name, label) => addEntry(createMarker(label, [0, 0], 8), name));
  if (!isPlanar) addEntry(createLine("after"), formatter.isBinary ? "score 0" : "a tie");
  if (updateRows.length) addEntry(createCircle("ring", 9), "learned from");
  if (errorRows.length) addEntry(createCircle("ring wrong", 9), "wrong");
  if (findLine("before")) addEntry(createLine("before"), isPlanar ? "line before" : "change");
  const hatching = findLine("wrong-side");
  if (hatching) addEntry(createLine("wrong-side", hatching.getAttribute("color")), "its wrong side");
  for (const { className, legendText } of plot.arrows) {
    addEntry(createArrow({ className, tail: [-11, 0], tip: [11, 0] }, 8), legendText);
  }
  if (plot.arrowScale !== 1)
    entries.push(createHtml("li", {}, `(arrows × ${Number(plot.arrowScale.toPrecision(2))})`));
  if (findLine("handle")) addEntry(createCircle("handle", 7), "drag the starting line");
  if (findLine("pocket")) addEntry(createLine("pocket"), "pocket");
  if (findLine("zone")) addEntry(createLine("zone"), "dead zone");
  if (findLine("hull") && conflict.flat().length > 2) addEntry(createLine("hull"), "overlap");
  getElement("legend").replaceChildren(...entries);
}

function setPlaying(isPlaying) {
  clearInterval(state.playTimerId);
  state.playTimerId = isPlaying ? setInterval(advancePlayback, Number(getElement("speed").value)) : null;
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  getElement("live-region").setAttribute("aria-live", isPlaying ? "off" : "polite");
}

function advancePlayback() {
  showSlide(state.slideIndex + 1, { isAnimated: getElement("speed").value >= 500 });
  if (state.slideIndex === getLastSlideIndex()) setPlaying(false);
}

function togglePlayback() {
  if (state.playTimerId !== null) return setPlaying(false);
  setPlaying(true);
  if (state.slideIndex === getLastSlideIndex()) showSlide(0);
  else advancePlayback();
}

function goToSlide(slideIndex) {
  setPlaying(false);
  showSlide(slideIndex, { isAnimated: Math.abs(slideIndex - state.slideIndex) === 1 });
}

/** Return the position of a pointer `event` in pixels, relative to the plot. */
function getPointerPosition(event) {
  const { left, top } = getElement("plane").getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** Return the indices of the `positions` nearest to `target`, if they are within the touch radius. */
function findNearestIndices(positions, target) {
  const distances = positions.map((position) => computeDistance(position, target));
  const touchRadius = Math.max(22, 1.3 * plot.chart.em);
  const minDistance = Math.min(...distances, touchRadius);
  return [...distances.keys()].filter((i) => distances[i] === minDistance);
}

/** Show a tooltip for the coincident `rows`, or hide it if there are none. */
function showTooltip(rows, suffix = "") {
  const tooltip = getElement("tooltip");
  tooltip.hidden = !rows.length;
  if (tooltip.hidden) return;
  const lines = rows.slice(0, 3).map((row) => state.formatter.formatRow(state.problem.points[row]) + suffix);
  if (rows.length > 3) lines.push(`and ${rows.length - 3} more here`);
  tooltip.textContent = lines.join("\n");
  const [x, y] = plot.pointPositions[rows[0]];
  const translate = `${(-100 * x) / plot.chart.right}% ${y < 90 ? "1.4rem" : "calc(-100% - 1.4rem)"}`;
  Object.assign(tooltip.style, { left: `${x}px`, top: `${y}px`, translate });
}

function handleArrowKey(event) {
  const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const hasModifier = event.altKey || event.ctrlKey || event.metaKey;
  // The tool buttons keep only ↑ and ↓, so that ← and → still change the slide after one is clicked.
  const isHandledByTarget = event.target.matches("input:not([name=tool]), select, textarea, .scroll");
  if (!offset || hasModifier || isHandledByTarget) return;
  event.preventDefault();
  goToSlide(state.slideIndex + offset);
}

function initializePlayer() {
  getElement("back").onclick = () => goToSlide(state.slideIndex - 1);
  getElement("next").onclick = () => goToSlide(state.slideIndex + 1);
  getElement("two-lines").onclick = () => goToSlide(getLastSlideIndex());
  getElement("slider").oninput = (event) => goToSlide(Number(event.target.value));
  getElement("speed").onchange = () => setPlaying(state.playTimerId !== null);
  getElement("play").onclick = togglePlayback;
  document.onkeydown = handleArrowKey;
  const updateTooltip = (event) =>
    showTooltip(findNearestIndices(plot.pointPositions, getPointerPosition(event)));
  getElement("plane").onpointermove = updateTooltip;
  getElement("plane").onpointerdown = updateTooltip;
  getElement("plane").onmouseleave = () => showTooltip([]);
  new ResizeObserver(() => {
    getElement("heading").style.removeProperty("--min-heading-height");
    showSlide(state.slideIndex);
  }).observe(getElement("plot"));
  // The initial step has untrained weights, so the last step is printed instead.
  window.onbeforeprint = () => {
    goToSlide(state.slideIndex || state.run.steps.length - 1);
    renderStepTable();
  };
}
