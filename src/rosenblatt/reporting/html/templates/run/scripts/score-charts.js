/** @file The chart of each row's score, for more than two inputs, and the chart of the error count. */

/** Return `[rowNumber, score]` for each point. With more than two classes, the margin replaces the score. */
function computeScoreCoordinates({ problem, step }) {
  return problem.points.map((point, row) => [
    point.rowNumber,
    step.rowScores?.[row] ?? computeDisplayScore(step.units, point),
  ]);
}

function computeDisplayScore(units, point) {
  const score = units.length === 1 ? computeScore(units[0], point.x) : computeMargin(units, point).margin;
  return clampValue(score.toNumber(), -1e300, 1e300);
}

/** Return the updated row's score before the update, or null unless the step updated on a single row. */
function getPreviousScore({ problem, step }) {
  if (step.rows.length !== 1 || problem.pick === "all") return null;
  return step.previousScore ?? computeDisplayScore(step.previousUnits, problem.points[step.rows[0]]);
}

function createScoreChart(coordinates, view) {
  const scores = [...coordinates.map(([, score]) => score), getPreviousScore(view) ?? 0];
  const yLimit = 1.1 * roundUpToNiceNumber(Math.max(...scores.map(Math.abs)) || 1);
  const [firstRowNumber] = coordinates[0];
  const [lastRowNumber] = coordinates.at(-1);
  const padding = Math.max((lastRowNumber - firstRowNumber) / 25, 0.5);
  const ranges = [
    [firstRowNumber - padding, lastRowNumber + padding],
    [-yLimit, yLimit],
  ];
  return new Chart(getElement("plane"), () => ranges, [1, 0]);
}

/** Draw the zero line and the change in the updated row's score. */
function drawScoreLines(view, coordinates) {
  const { chart } = plot;
  const previousScore = getPreviousScore(view);
  const updatedPoint = coordinates[view.step.rows[0]];
  const changeLine = previousScore === null ? [] : [[updatedPoint[0], previousScore], updatedPoint];
  const zeroLine = chart.ranges[0].map((x) => [x, 0]);
  const regions = view.step.units.length === 1 ? computeRegions([[0, 0, 1]]) : [];
  getElement("regions").replaceChildren(...regions.map(createRegion));
  getElement("lines").replaceChildren(
    chart.createPolyline(zeroLine, { class: "after" }),
    chart.createPolyline(changeLine, { class: "before" }),
  );
}

/** Draw the error count after each update of `run`, with a ring on `currentStep`. */
function drawErrorCurve(run, currentStep) {
  const maxErrorCount = run.steps.reduce((max, { errorCount }) => Math.max(max, errorCount), 1);
  const lastUpdate = Math.max(run.steps.at(-1).update, 1);
  const ranges = [scaleVector([-0.02, 1.02], lastUpdate), scaleVector([-0.1, 1.1], maxErrorCount)];
  const chart = new Chart(getElement("curve"), () => ranges, [1, 1]);
  const coordinates = run.steps.map(({ update, errorCount }) => [update, errorCount]);
  const createCircle = (point, radiusEm, className) => {
    const [cx, cy] = chart.toPixels(point);
    return createSvg("circle", { cx, cy, r: radiusEm * chart.em, class: className });
  };
  getElement("curve").replaceChildren(
    ...chart.createAxes(),
    chart.createPolyline(coordinates, { class: coordinates.length > 100 ? "errors dense" : "errors" }),
    ...(coordinates.length <= 40 ? coordinates.map((point) => createCircle(point, 0.2, "dot")) : []),
    createCircle([currentStep.update, currentStep.errorCount], 0.45, "ring"),
  );
}
