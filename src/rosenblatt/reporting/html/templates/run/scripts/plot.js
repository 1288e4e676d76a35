/**
 * @file The main plot of a step: the points and the decision boundary or, with more than two inputs, the
 * scores.
 */

const TRANSITION_DURATION_MS = 450;

const plot = {
  bounds: null, // The data ranges that must be visible. They stay fixed while points move inside the chart.
  chart: null,
  pointPositions: [], // In pixels.
  handlePositions: [], // The two drag handles of the initial boundary, in pixels.
  handleAnchors: [], // Where the handles were last dragged to, in data coordinates.
  arrows: [],
  arrowScale: 1,
  animationFrameId: 0,
};

/** Draw `view`, as built by `buildView`, and return whether a boundary is visible. */
function drawPlot(view) {
  const { points, inputCount } = view.problem;
  const isPlanar = inputCount <= 2;
  const coordinates = isPlanar ? points.map(getPlanarCoordinates) : computeScoreCoordinates(view);
  const chart = isPlanar ? createPlanarChart(coordinates, view) : createScoreChart(coordinates, view);
  plot.chart = chart;
  plot.pointPositions = coordinates.map((point) => chart.toPixels(point));
  plot.handlePositions = [];
  getElement("axes").replaceChildren(...chart.createAxes(inputCount === 1 ? [] : undefined));
  getElement("plane").classList.toggle("many-points", coordinates.length > 100);
  cancelAnimationFrame(plot.animationFrameId);
  drawMarkers(view);
  Object.assign(plot, computeArrows(view));
  getElement("arrows").replaceChildren(...plot.arrows.map((arrow) => createArrow(arrow, 0.7 * chart.em)));
  if (isPlanar && !view.twoGateSolution) return drawBoundaries(view);
  if (isPlanar) drawTwoGateSolution(view.twoGateSolution);
  else drawScoreLines(view, coordinates);
  return true;
}

const getPlanarCoordinates = (point) => [...toFloats(point.x), 0].slice(0, 2);
const getPlotSpans = () => plot.bounds.map(([low, high]) => high - low);
const hasEqualAxes = (inputCount) =>
  inputCount === 2 && Math.max(...getPlotSpans()) < 2.5 * Math.min(...getPlotSpans());

function createPlanarChart(coordinates, { problem, steps }) {
  if (!plot.bounds || !coordinates.every((point) => plot.chart.containsPoint(point))) {
    plot.handleAnchors = [];
    plot.bounds = [0, 1].map((axis) => computePaddedRange(coordinates.map((point) => point[axis])));
    const isSmallExercise = coordinates.length <= 8 && steps.length <= 60;
    if (isSmallExercise) plot.bounds = expandToBoundaries(plot.bounds, steps);
  }
  return new Chart(getElement("plane"), (...pixelSizes) => {
    if (!hasEqualAxes(problem.inputCount)) return plot.bounds;
    const lengthPerPixel = Math.max(...getPlotSpans().map((span, axis) => span / pixelSizes[axis]));
    return plot.bounds.map(([low, high], axis) => {
      const span = lengthPerPixel * pixelSizes[axis];
      return [(low + high - span) / 2, (low + high + span) / 2];
    });
  });
}

/**
 * Return a padded range that contains `values`. The range also includes 0 if the distance from 0 to the
 * nearest value is at most the span of `values`.
 */
function computePaddedRange(values) {
  let [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 10];
  const span = high - low || Math.abs(high);
  if (Math.max(low, -high) <= span) [low, high] = [Math.min(low, 0), Math.max(high, 0)];
  const preferredPadding = (high - low) * (values.length > 4 ? 0.09 : 0.4) || 1;
  const padding = Math.max(preferredPadding, Math.abs(high) * 1e-13); // Exceeds the rounding error.
  return [low - padding, high + padding];
}

/** Return `bounds`, expanded to show each boundary of `steps` that passes nearby. */
function expandToBoundaries(bounds, steps) {
  const centre = bounds.map(([low, high]) => (low + high) / 2);
  const spans = bounds.map(([low, high]) => high - low);
  // The offsets from the centre to just beyond each boundary, as fractions of the spans.
  const offsets = steps.flatMap(({ units }) => {
    const [unit] = normalizeUnits(units);
    const normal = spans.map((span, axis) => span * (unit[axis + 1] ?? 0));
    const distance = -computeFloatScore(unit, centre) / Math.hypot(...normal);
    if (units.length > 1 || !(Math.abs(distance) < 0.9)) return [];
    return [scaleVector(normal, (1.15 * distance) / Math.hypot(...normal))];
  });
  return centre.map((midpoint, axis) => {
    const fractions = [-0.5, 0.5, ...offsets.map((offset) => offset[axis])];
    return [Math.min(...fractions), Math.max(...fractions)].map(
      (fraction) => midpoint + fraction * spans[axis],
    );
  });
}

function drawMarkers({ problem: { points }, updateRows, errorRows }) {
  const { chart, pointPositions } = plot;
  const radiusEm = Math.min(3.4, chart.width / (11 * chart.em)) / Math.sqrt(points.length);
  const radius = chart.em * clampValue(radiusEm, 0.22, 0.7);
  const rowsByPosition = {};
  pointPositions.forEach((position, row) => (rowsByPosition[position] ??= []).push(row));
  const markers = [];
  const clusters = [];
  for (const rows of Object.values(rowsByPosition)) {
    const position = pointPositions[rows[0]];
    const labels = [...new Set(rows.map((row) => points[row].label))].sort((a, b) => a - b);
    // Coincident points of different classes are drawn as concentric markers.
    const radii = labels.map((_, i) => (labels.length > 1 ? 1.7 - i / (labels.length - 1) : 1) * radius);
    markers.push(...labels.map((label, i) => createMarker(label, position, radii[i])));
    clusters.push({
      rows,
      position,
      radius: radii[0],
      isHighlighted: rows.some((row) => updateRows.includes(row)),
    });
  }
  const createRing = (row, className) => {
    const [cx, cy] = pointPositions[row];
    return createSvg("circle", { cx, cy, r: 1.8 * radius, class: className });
  };
  getElement("marks").replaceChildren(...markers);
  getElement("rings").replaceChildren(
    ...updateRows.map((row) => createRing(row, "ring")),
    ...errorRows.map((row) => createRing(row, "ring wrong")),
    ...(points.length <= 30 ? createRowLabels(clusters, points) : []),
  );
}

function createBoundaryLines(floatUnits, className) {
  return computeBoundaries(floatUnits).map((segment) =>
    plot.chart.createPolyline(segment, { class: className }),
  );
}

/** Draw the regions and boundaries of the step, and return whether its boundary is visible. */
function drawBoundaries(view) {
  const { chart } = plot;
  const { step, isDraggable, transitionUnits } = view;
  const floatUnits = normalizeUnits(step.units);
  const [boundary] = computeBoundaries(floatUnits);
  if (isDraggable && boundary)
    plot.handlePositions = placeHandles(boundary.map((point) => chart.toPixels(point)));
  const handles = plot.handlePositions.map(([cx, cy]) =>
    createSvg("circle", { cx, cy, r: 0.6 * chart.em, class: "handle" }),
  );
  const staticLines = createStaticLines(view);
  const drawFrame = (frameUnits) => {
    getElement("regions").replaceChildren(...computeRegions(frameUnits).map(createRegion));
    getElement("lines").replaceChildren(
      ...staticLines,
      ...createBoundaryLines(frameUnits, "after"),
      ...handles,
    );
  };
  drawFrame(floatUnits);
  if (transitionUnits && !matchMedia("(prefers-reduced-motion: reduce)").matches) {
    animateTransition(transitionUnits, step.units, drawFrame);
  }
  return Boolean(boundary);
}

/** Return the lines that are not animated: conflict hulls, dead zone, pocket and previous boundary. */
function createStaticLines({ problem, step, pocketStep, conflict }) {
  const lines = (conflict ?? []).map(createHullOutline);
  if (problem.theta.sign && step.units.length === 1) {
    const [bias, ...weights] = step.units[0];
    for (const shiftedBias of [bias.add(problem.theta), bias.subtract(problem.theta)]) {
      lines.push(...createBoundaryLines(normalizeUnits([[shiftedBias, ...weights]]), "zone"));
    }
  }
  if (pocketStep) lines.push(...createBoundaryLines(normalizeUnits(pocketStep.units), "pocket"));
  if (step.previousUnits) lines.push(...createBoundaryLines(normalizeUnits(step.previousUnits), "before"));
  return [...lines, ...createErrorHatching(problem, step)];
}

function createHullOutline(points) {
  const vertices = points.length > 2 ? [...points, points[0]] : points;
  const attributes = { class: "hull", color: getClassColour(points[0].label) };
  return plot.chart.createPolyline(vertices.map(getPlanarCoordinates), attributes);
}

/**
 * Return the pixel positions of the two handles: the projections of `plot.handleAnchors` onto the segment
 * from `start` to `end`, or default positions if the projections are too close together.
 */
function placeHandles([start, end]) {
  const direction = [end[0] - start[0], end[1] - start[1]];
  const fractions = plot.handleAnchors.map((anchor) => {
    const [x, y] = plot.chart.toPixels(anchor);
    const dotProduct = (x - start[0]) * direction[0] + (y - start[1]) * direction[1];
    return clampValue(dotProduct / Math.hypot(...direction) ** 2, 0, 1);
  });
  const areSeparated = Math.abs(fractions[0] - fractions[1]) > 0.1;
  return (areSeparated ? fractions : [0.3, 0.7]).map((fraction) => interpolateVectors(start, end, fraction));
}

/** Call `drawFrame` with weights interpolated from `oldUnits` to `newUnits`, with quadratic ease-out. */
function animateTransition(oldUnits, newUnits, drawFrame) {
  const floatUnits = normalizeUnits([...oldUnits, ...newUnits]);
  const startTime = performance.now();
  const advanceFrame = () => {
    const progress = Math.min((performance.now() - startTime) / TRANSITION_DURATION_MS, 1);
    const fraction = progress * (2 - progress);
    drawFrame(
      oldUnits.map((_, i) => interpolateVectors(floatUnits[i], floatUnits[oldUnits.length + i], fraction)),
    );
    if (progress < 1) plot.animationFrameId = requestAnimationFrame(advanceFrame);
  };
  advanceFrame();
}

function drawTwoGateSolution({ label, gates }) {
  const floatGates = gates.map((gate) => normalizeUnits([gate])[0]);
  getElement("regions").replaceChildren(
    createRegion(floatGates.reduce(clipPolygon, plot.chart.corners), label),
  );
  getElement("lines").replaceChildren(
    ...floatGates.flatMap((gate, i) => [...createBoundaryLines([gate], "after"), createGateLabel(gate, i)]),
  );
}

function createGateLabel(gate, gateIndex) {
  const [segment] = computeBoundaries([gate]);
  const [upperEnd, lowerEnd] = segment.toSorted((a, b) => b[1] - a[1]);
  const [x, y] = plot.chart.toPixels(interpolateVectors(upperEnd, lowerEnd, 0.14));
  return createSvg("text", { x, y, class: "gate-name" }, `gate ${gateIndex + 1}`);
}
