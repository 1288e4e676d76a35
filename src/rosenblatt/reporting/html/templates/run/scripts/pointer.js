/** @file Editing in the plot by mouse or touch. Positions are in pixels. */

let activeDrag = null;

const getCurrentTool = () => document.querySelector("[name=tool]:checked").value;
/** A tool that adds points has the class index of those points as its value. */
const isAddTool = (tool) => /\d/.test(tool);
/** With these tools, pressing a point selects it even if the pointer moves slightly. */
const isSelectionTool = (tool) => ["relabel", "delete", "hand"].includes(tool);

function renderTools() {
  const { problem, formatter } = state;
  const toolbar = getElement("tools");
  const previousTool = document.querySelector("[name=tool]:checked")?.value;
  const addTools = formatter.classNames.map((name, label) => [
    String(label),
    "Add ",
    createIcon(createMarker(label, [0, 0], 8)),
    createHtml("span", { class: "visually-hidden" }, name),
  ]);
  const tools = [
    ["move", "Move"],
    ...addTools,
    ["relabel", "Relabel"],
    ["delete", "Delete"],
    ["hand", "By hand"],
  ];
  if (toolbar.dataset.classes !== String(formatter.classNames)) {
    toolbar.dataset.classes = formatter.classNames;
    const createButton = ([value, ...children]) =>
      createHtml("label", {}, createHtml("input", { type: "radio", name: "tool", value }), ...children);
    toolbar.replaceChildren(...tools.map(createButton));
  }
  let tool = "move";
  if (problem.pick === "hand") tool = "hand";
  else if (previousTool !== "hand" && tools.some(([value]) => value === previousTool)) tool = previousTool;
  document.querySelector(`[name=tool][value="${tool}"]`).checked = true;
}

/** Convert `position` to exact data coordinates inside the chart, on a grid of at most 50 steps per axis. */
function snapToGrid(position) {
  const { chart } = plot;
  const gridSteps = getPlotSpans().map((span) => roundUpToNiceNumber(span / 50));
  return chart.fromPixels(position).map((value, axis) => {
    const [low, high] = chart.ranges[axis];
    const step = gridSteps[axis];
    let snappedValue = roundToMultiple(value, step);
    if (snappedValue > high) snappedValue -= step;
    else if (snappedValue < low) snappedValue += step;
    return Rational.parse(roundToMultiple(snappedValue, step));
  });
}

/**
 * Return a function that takes the pointer position during a drag and returns the changes to the Problem.
 * Return null if there is no draggable element at `start`.
 */
function createDragHandler(start) {
  const { points } = state.problem;
  const { handlePositions, pointPositions } = plot;
  const hitIndex = findNearestIndices([...pointPositions, ...handlePositions], start).at(-1);
  if (hitIndex < points.length) {
    if (isSelectionTool(getCurrentTool())) return null;
    return (position) => ({
      points: points.with(hitIndex, { ...points[hitIndex], x: snapToGrid(position) }),
    });
  }
  if (!handlePositions.length) return null;
  const moveHandles = createHandleMover(handlePositions);
  if (hitIndex !== undefined)
    return (position) => moveHandles(handlePositions.with(hitIndex - points.length, position));
  const [[x0, y0], [x1, y1]] = handlePositions;
  const crossProduct = (x1 - x0) * (start[1] - y0) - (y1 - y0) * (start[0] - x0);
  const distanceToBoundary = Math.abs(crossProduct) / computeDistance(...handlePositions);
  if (distanceToBoundary > 14) return null;
  return (position) =>
    moveHandles(handlePositions.map(([x, y]) => [x + position[0] - start[0], y + position[1] - start[1]]));
}

/**
 * Return a function that takes the two handle positions and returns the changes that move the initial
 * boundary through them. The norm and orientation of the initial weights are preserved.
 */
function createHandleMover(initialPositions) {
  const [, ...weights] = toFloats(state.problem.initialUnits[0]);
  const computeNormal = ([start, end]) => [end[1] - start[1], start[0] - end[0]];
  const toAnchors = (positions) => positions.map((position) => plot.chart.fromPixels(position));
  const orientation = Math.sign(
    computeFloatScore([0, ...weights], computeNormal(toAnchors(initialPositions))),
  );
  return (positions) => {
    const anchors = toAnchors(positions);
    plot.handleAnchors = anchors;
    const normal = computeNormal(anchors);
    const scale = (orientation * Math.hypot(...weights)) / Math.hypot(...normal);
    if (!Number.isFinite(scale)) return {};
    return {
      initialUnits: [createUnitThrough(interpolateVectors(...anchors, 0.5), scaleVector(normal, scale))],
    };
  };
}

/**
 * Return a unit with `weights` whose boundary passes through `point`. The weights and bias are rounded,
 * with a tolerance proportional to the plot's size, so that the boundary moves only slightly.
 */
function createUnitThrough(point, weights) {
  const spans = getPlotSpans();
  const scoreTolerance = Math.max(...weights.map((weight, j) => Math.abs(weight) * spans[j])) / 30;
  const roundWithin = (value, tolerance) => roundToMultiple(value, 10 ** Math.floor(Math.log10(tolerance)));
  const roundedWeights = weights.map((weight, j) => roundWithin(weight, scoreTolerance / spans[j]));
  const exactBias = -computeFloatScore([0, ...roundedWeights], point);
  const bias = hasNoBias(state.problem) ? 0 : roundWithin(exactBias, scoreTolerance / 2);
  return [bias, ...roundedWeights].map(Rational.parse);
}

/** Show the initial step. If its boundary is not visible, replace it with one through the centre. */
function showInitialBoundary() {
  goToSlide(0);
  if (plot.handlePositions.length) return;
  const [xSpan, ySpan] = getPlotSpans();
  const centre = plot.bounds.map(([low, high]) => (low + high) / 2);
  editProblem({ initialUnits: [createUnitThrough(centre, [1, xSpan / ySpan / 2])] });
}

function handleTap(position) {
  const { points, classes } = state.problem;
  const tool = getCurrentTool();
  if (isAddTool(tool)) return addPoint({ x: snapToGrid(position), label: Number(tool) });
  const rows = findNearestIndices(plot.pointPositions, position);
  if (!rows.length) return;
  const row = rows.at(-1);
  if (tool === "hand") {
    applyManualUpdate(rows);
  } else if (tool === "delete") {
    editProblem({ points: points.toSpliced(row, 1) });
  } else if (tool === "relabel") {
    const label = (points[row].label + 1) % classes.length;
    editProblem({ points: points.with(row, { ...points[row], label }) });
  }
}

/** Apply an update for the first misclassified row of `rows`, replacing all steps after the current one. */
function applyManualUpdate(rows) {
  const { problem } = state;
  const { units, update } = getCurrentStep();
  const row = findMisclassifiedRows(problem, units).find((errorRow) => rows.includes(errorRow));
  if (row === undefined) return showTooltip(rows, " is right, so the rule leaves it.");
  editProblem({ manualRows: [...problem.manualRows.slice(0, update), row] }, { slideIndex: update });
  goToSlide(update + 1);
}

function chooseCursor(position) {
  const tool = getCurrentTool();
  if (isAddTool(tool)) return "crosshair";
  if (tool !== "move" && findNearestIndices(plot.pointPositions, position).length) return "pointer";
  return createDragHandler(position) ? "grab" : "";
}

function handlePointerDown(event) {
  if (event.button || !event.isPrimary) return;
  const start = getPointerPosition(event);
  const isSelecting =
    isSelectionTool(getCurrentTool()) && findNearestIndices(plot.pointPositions, start).length > 0;
  activeDrag = { start, isSelecting, getChanges: createDragHandler(start), hasMoved: false };
  getElement("plane").setPointerCapture(event.pointerId);
}

function handlePointerMove(event) {
  const position = getPointerPosition(event);
  getElement("plane").style.cursor = activeDrag?.hasMoved ? "grabbing" : chooseCursor(position);
  if (!activeDrag) return;
  const isFirstMove = !activeDrag.hasMoved;
  const dragThreshold = activeDrag.isSelecting ? 30 : 6;
  if (isFirstMove && computeDistance(position, activeDrag.start) < dragThreshold) return;
  activeDrag.hasMoved = true;
  if (activeDrag.getChanges) editProblem(activeDrag.getChanges(position), { isUndoable: isFirstMove });
}

function handlePointerEnd(event) {
  if (activeDrag && !activeDrag.hasMoved && event.type === "pointerup") handleTap(activeDrag.start);
  activeDrag = null;
}

/** Prevent a touch `event` from scrolling the page during a drag or a selection. */
function handleTouchStart(event) {
  if (activeDrag?.getChanges || activeDrag?.isSelecting) event.preventDefault();
}

function initializePointerEditing() {
  const plane = getElement("plane");
  plane.addEventListener("pointerdown", handlePointerDown);
  plane.addEventListener("pointermove", handlePointerMove);
  plane.addEventListener("pointerup", handlePointerEnd);
  plane.addEventListener("pointercancel", handlePointerEnd);
  plane.addEventListener("touchstart", handleTouchStart, { passive: false });
  getElement("tools").onchange = () => {
    const isManual = getCurrentTool() === "hand";
    const wasManual = state.problem.pick === "hand";
    if (isManual !== wasManual) editProblem({ pick: isManual ? "hand" : session.lastAutomaticPick });
  };
  getElement("starting-line").onclick = showInitialBoundary;
}
