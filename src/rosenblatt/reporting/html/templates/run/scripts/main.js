/** @file The entry point. Loads an example, `{problem, run}`, from the embedded JSON, the URL or an edit. */

const MAX_SCORE_EVALUATIONS = 1e6; // Per run. This takes about a second.
const MAX_UNDO_DEPTH = 50;

const config = JSON.parse(getElement("config").textContent);
const session = { undoStack: [], lastAutomaticPick: "cycle" };

const parseUnits = (units) => units?.map((unit) => unit.map(Rational.parse));

/** Parse the numbers of an embedded example, and compute its run unless Python recorded one. */
function deserializeExample({ problem: problemData, run: runData }) {
  const points = problemData.points.map(([rowNumber, label, ...x]) => ({
    rowNumber,
    label,
    x: x.map(Rational.parse),
  }));
  const problem = {
    ...problemData,
    points,
    rate: Rational.parse(problemData.rate),
    theta: Rational.parse(problemData.theta),
    initialUnits: parseUnits(problemData.initialUnits),
    manualRows: [],
    isRecorded: Boolean(runData),
  };
  if (!runData) return { problem, run: computeRun(problem) };
  const steps = [];
  for (const stepData of runData.steps) {
    const previousStep = steps.at(-1);
    steps.push({
      ...stepData,
      units: parseUnits(stepData.units),
      previousUnits: parseUnits(stepData.previousUnits) ?? previousStep?.units,
      previousErrorCount: stepData.previousErrorCount ?? previousStep?.errorCount,
      unitScores: stepData.unitScores?.map(Rational.parse),
    });
  }
  const conflict = runData.conflict?.map((rows) => rows.map((row) => points[row]));
  return {
    problem,
    run: { ...runData, steps, conflict, twoGateSolution: proposeTwoGateSolution(problem, conflict) },
  };
}

/** Run the algorithm within the page's time budget, and test whether the data is separable. */
function computeRun(problem) {
  const scoresPerUpdate = Math.max(problem.points.length * problem.initialUnits.length, 1);
  const updateLimit = Math.min(problem.maxUpdates, Math.floor(MAX_SCORE_EVALUATIONS / scoresPerUpdate));
  const run = runPla({ ...problem, maxUpdates: updateLimit });
  const conflict = run.stopReason === "converged" ? null : findConflict(problem.points);
  return {
    ...run,
    updateLimit,
    isTruncated:
      run.stopReason === "limit" && run.updateCount === updateLimit && updateLimit < problem.maxUpdates,
    conflict,
    isSeparable: !conflict && problem.classes.length === 2,
    twoGateSolution: proposeTwoGateSolution(problem, conflict),
  };
}

function proposeTwoGateSolution({ points, classes, pick }, conflict) {
  const isApplicable = conflict && config.isEditable && classes.length === 2 && pick !== "hand";
  return isApplicable ? findTwoGateSolution(points) : null;
}

/** Return the example that results from applying `changes` to `original`. */
function applyChanges(original, changes) {
  const points = (changes.points ?? original.points).map((point, rowNumber) => ({ ...point, rowNumber }));
  const problem = {
    ...original,
    manualRows: [],
    seed: original.seed ?? 0,
    // The run is recomputed on every pointer move, so it must be short.
    maxUpdates: original.isRecorded
      ? Math.min(original.maxUpdates, config.maxInteractiveUpdates)
      : original.maxUpdates,
    isRecorded: false,
    usesLineNumbers: false,
    hasRandomStart: false,
    ...changes,
    points,
    rowCount: points.length,
    isEdited: Boolean(original.isEdited || changes.points) && !changes.source,
  };
  return { problem, run: computeRun(problem) };
}

/**
 * Apply `changes` to the Problem, and show the slide at `slideIndex`. The default is the first step if the
 * initial weights changed, and the last step otherwise.
 */
function editProblem(changes, { isUndoable = true, resetsBounds = false, slideIndex = null } = {}) {
  if (isUndoable) pushUndoState();
  if (resetsBounds) plot.bounds = null;
  const example = applyChanges(state.problem, changes);
  loadExample(example, slideIndex ?? ("initialUnits" in changes ? 0 : example.run.steps.length - 1));
}

function pushUndoState() {
  const { problem, run, slideIndex } = state;
  session.undoStack.push({ problem, run, slideIndex, bounds: plot.bounds });
  if (session.undoStack.length > MAX_UNDO_DEPTH) session.undoStack.shift();
}

function undoEdit() {
  const snapshot = session.undoStack.pop();
  if (!snapshot) return;
  plot.bounds = snapshot.bounds;
  loadExample(snapshot, snapshot.slideIndex);
}

/**
 * Render `example` without moving the plot. On a phone the heading is above the plot, so the heading
 * never shrinks, and the page scrolls by as much as it grows.
 */
function loadExample(example, slideIndex) {
  const heading = getElement("heading");
  const getPlotTop = () => getElement("plot").getBoundingClientRect().top;
  const previousTop = getPlotTop();
  heading.style.setProperty("--min-heading-height", `${heading.getBoundingClientRect().height}px`);
  const isFirstLoad = !state.problem;
  renderExample(example, slideIndex);
  if (!isFirstLoad) scrollBy(0, getPlotTop() - previousTop);
}

function formatSummary(problem, run) {
  const items = [];
  if (problem.source) items.push(problem.isEdited ? `${problem.source}, edited` : problem.source);
  else if (problem.isEdited) items.push("Edited");
  if (problem.target) items.push(`label "${truncateText(problem.target, 40)}"`);
  if (problem.inputCount !== 2) items.push(pluralize(problem.inputCount, "input"));
  const numbering = problem.usesLineNumbers ? "as in the file" : "from\u00a00";
  items.push(`${pluralize(problem.rowCount, "row")}, numbered ${numbering}`);
  if (run.steps.length <= run.updateCount || problem.points.length < problem.rowCount) items.push("sampled");
  return items.join(" · ");
}

function renderExample({ problem, run }, slideIndex) {
  if (problem.pick !== "hand") session.lastAutomaticPick = problem.pick;
  getElement("summary").textContent = formatSummary(problem, run);
  getElement("notes").replaceChildren(...problem.notes.map((note) => createHtml("li", {}, note)));
  getElement("caveats").textContent = run.caveats?.join(" ") ?? "";
  loadRunIntoPlayer(problem, run, slideIndex);
  renderSettings();
  if (!config.isEditable) return;
  renderEditors();
  getElement("undo").setAttribute("aria-disabled", !session.undoStack.length);
  for (const button of document.querySelectorAll("[data-example]")) {
    const { source } = config.examples[button.dataset.example].problem;
    button.setAttribute("aria-pressed", source === problem.source);
  }
}

function updateUrl() {
  if (location.protocol === "about:") return; // A notebook's srcdoc iframe has no URL to update.
  const isSolutionSlide = state.slideIndex === state.run.steps.length;
  const update = getCurrentStep().update + (isSolutionSlide ? 1 : 0);
  const prefix = config.isEditable ? `${formatUrlFragment(state.problem)}&` : "";
  history.replaceState(null, "", `#${prefix}step=${update}`);
}

/** Return the example that the URL `parameters` describe, or else the first embedded example. */
function resolveExample(parameters) {
  const examples = config.examples.map(deserializeExample);
  const matchesUrl = ({ problem }) =>
    String(new URLSearchParams(formatUrlFragment(problem))) === String(parameters);
  const matchingExample = examples.find(matchesUrl);
  if (matchingExample || !config.isEditable || !parameters.has("name")) return matchingExample ?? examples[0];
  const [{ problem, run }] = examples;
  try {
    return applyChanges(problem, { ...parseUrlFragment(parameters), source: "From the address" });
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const note = `The exercise in the address cannot be read, so the default one is shown. ${error.message}`;
    return { problem: { ...problem, notes: [note, ...problem.notes] }, run };
  }
}

function loadFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const update = Number(parameters.get("step")) || 0;
  parameters.delete("step");
  const example = resolveExample(parameters);
  const stepIndex = example.run.steps.findIndex((step) => step.update >= update);
  plot.bounds = null;
  loadExample(example, stepIndex < 0 ? Infinity : stepIndex);
}

getElement("app").hidden = false;
loadFromUrl();
initializePlayer();
window.onhashchange = loadFromUrl;
if (config.isEditable) {
  initializePointerEditing();
  initializeForms();
  for (const button of document.querySelectorAll("[data-example]")) {
    button.onclick = () => {
      pushUndoState();
      plot.bounds = null;
      loadExample(deserializeExample(config.examples[button.dataset.example]), 0);
    };
  }
  getElement("undo").onclick = undoEdit;
}
