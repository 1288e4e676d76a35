/**
 * @file The perceptron learning algorithm, as in `rosenblatt.pla`: while a row is misclassified,
 * w ← w + rate × y × x. Two classes use one unit, with y = −1 for label 0 and y = +1 for label 1.
 * More classes use one unit each.
 */

const SEEDED_PICKS = ["random", "shuffle"];
const PICKS_WITH_PASSES = ["cycle", "shuffle", "all"];

function computeScore([bias, ...weights], x) {
  return weights.reduce((sum, weight, j) => sum.add(weight.multiply(x[j])), bias);
}

/** Return the point's `margin` and, with several units, the highest-scoring incorrect `competingClass`. */
function computeMargin(units, { x, label }) {
  const scores = units.map((unit) => computeScore(unit, x));
  if (units.length === 1) return { margin: label ? scores[0] : scores[0].negate() };
  const competingClass = [...scores.keys()]
    .filter((candidate) => candidate !== label)
    .reduce((best, candidate) => (scores[candidate].compare(scores[best]) > 0 ? candidate : best));
  return { margin: scores[label].subtract(scores[competingClass]), competingClass };
}

function isMisclassified(problem, units, point) {
  const { margin, competingClass } = computeMargin(units, point);
  const comparison = margin.compare(problem.theta);
  return comparison < 0 || (comparison === 0 && !isTieCorrect(problem, point.label, competingClass));
}

/** Return whether a margin of exactly θ counts as correct for class `label`. */
function isTieCorrect({ ties, classes }, label, competingClass) {
  if (ties === "mistake") return false;
  if (classes.length > 2) return label < competingClass;
  return label === (ties === "step" ? 1 : 0);
}

/** Return a copy of `units` after one update on the point. */
function applyUpdate({ rate, learnBias }, units, { x, label }, competingClass) {
  const delta = [learnBias ? ONE : ZERO, ...x].map((input) => rate.multiply(input));
  const addDelta = (unit) => unit.map((weight, j) => weight.add(delta[j]));
  const subtractDelta = (unit) => unit.map((weight, j) => weight.subtract(delta[j]));
  if (units.length === 1) return units.map(label ? addDelta : subtractDelta);
  return units.with(label, addDelta(units[label])).with(competingClass, subtractDelta(units[competingClass]));
}

const hasNoBias = ({ learnBias, initialUnits }) => !learnBias && initialUnits.every(([bias]) => !bias.sign);

function findMisclassifiedRows(problem, units) {
  return [...problem.points.keys()].filter((row) => isMisclassified(problem, units, problem.points[row]));
}

/** Call `drawRow` until it returns one of `errorRows`. */
function drawMisclassifiedRow(errorRows, drawRow) {
  let row = drawRow();
  while (!errorRows.includes(row)) row = drawRow();
  return row;
}

/** For each value of `pick`, a function that selects the next update's rows from `errorRows`. */
const ROW_SELECTORS = {
  cycle: ({ errorRows, nextRow }) => [errorRows.find((row) => row >= nextRow) ?? errorRows[0]],
  first: ({ errorRows }) => [errorRows[0]],
  all: ({ errorRows }) => errorRows,
  worst: ({ errorRows, units, points }) => {
    const getMargin = (row) => computeMargin(units, points[row]).margin;
    return [errorRows.reduce((worst, row) => (getMargin(row).compare(getMargin(worst)) < 0 ? row : worst))];
  },
  random: ({ errorRows, points, drawUniform }) => [
    drawMisclassifiedRow(errorRows, () => Math.floor(drawUniform() * points.length)),
  ],
  shuffle: ({ errorRows, drawShuffledRow }) => [drawMisclassifiedRow(errorRows, drawShuffledRow)],
  hand: ({ errorRows, manualRow }) => errorRows.filter((row) => row === manualRow),
};

/**
 * Run the algorithm until it converges, cycles, reaches a limit or needs a manual selection.
 * @param {Problem} problem
 * @returns {Run}
 */
function runPla(problem) {
  const { points, pick, maxUpdates, maxPasses } = problem;
  const drawUniform = createRandomGenerator(problem.seed);
  const isDeterministic = !SEEDED_PICKS.includes(pick) && pick !== "hand";
  const updateByState = new Map();
  let units = problem.initialUnits;
  let errorRows = findMisclassifiedRows(problem, units);
  let nextRow = 0;
  let passCount = 0;
  let unvisitedRows = [];
  const drawShuffledRow = () => {
    if (!unvisitedRows.length) {
      const sortKeys = points.map(drawUniform);
      unvisitedRows = [...sortKeys.keys()].sort((a, b) => sortKeys[b] - sortKeys[a]);
      passCount++;
    }
    return unvisitedRows.pop();
  };
  const steps = [{ update: 0, rows: [], units, errorCount: errorRows.length }];
  const finishRun = (stopReason, cycle = null) => ({
    steps,
    updateCount: steps.length - 1,
    stopReason,
    cycle,
    isExact: true,
  });

  for (let updateCount = 0; errorRows.length; updateCount++) {
    const stateKey = `${units} ${pick === "cycle" ? nextRow % points.length : ""}`;
    if (updateByState.has(stateKey)) {
      const start = updateByState.get(stateKey);
      return finishRun("cycle", { start, length: updateCount - start });
    }
    if (isDeterministic) updateByState.set(stateKey, updateCount);

    const manualRow = problem.manualRows[updateCount];
    const rows = ROW_SELECTORS[pick]({
      errorRows,
      nextRow,
      units,
      points,
      drawUniform,
      drawShuffledRow,
      manualRow,
    });
    if (!rows.length) return finishRun("hand");
    if (pick === "all" || (pick === "cycle" && (updateCount === 0 || rows[0] < nextRow))) passCount++;
    if (updateCount === maxUpdates || passCount > (maxPasses ?? Infinity)) return finishRun("limit");

    const previousUnits = units;
    const previousErrorCount = errorRows.length;
    const competingClasses = rows.map((row) => computeMargin(previousUnits, points[row]).competingClass);
    for (const [i, row] of rows.entries())
      units = applyUpdate(problem, units, points[row], competingClasses[i]);
    errorRows = findMisclassifiedRows(problem, units);
    nextRow = rows[0] + 1;
    steps.push({
      update: updateCount + 1,
      rows,
      competingClass: competingClasses[0],
      previousUnits,
      previousErrorCount,
      units,
      errorCount: errorRows.length,
    });
  }
  return finishRun("converged");
}
