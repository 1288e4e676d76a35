/** @file For two classes: arrows for the weights and their update, and hatching on the previous boundary. */

/**
 * Return the `arrows` of a step in pixels, and the `arrowScale` at which they fit. Unequal axes get
 * none, because they would distort the right angle between the weight vector and the boundary.
 */
function computeArrows({ problem, step, twoGateSolution }) {
  const { chart } = plot;
  const noArrows = { arrows: [], arrowScale: 1 };
  if (twoGateSolution || step.units.length > 1 || !hasEqualAxes(problem.inputCount)) return noArrows;
  if (!chart.ranges.every(([low, high]) => low < 0 && high > 0)) return noArrows;

  const [oldWeights, newWeights] = [step.previousUnits ?? step.units, step.units].map(([unit]) =>
    toFloats(unit.slice(1)),
  );
  const [xMin, xMax] = chart.ranges[0];
  const emLength = chart.em * ((xMax - xMin) / chart.width);
  const computeMaxScale = (value, axis) =>
    (Math.abs(chart.ranges[axis][value > 0 ? 1 : 0]) + emLength) / Math.abs(value);
  const maxScale = Math.min(...oldWeights.map(computeMaxScale), ...newWeights.map(computeMaxScale));
  if (!(maxScale > 0 && maxScale < Infinity)) return noArrows;
  const maxLength = Math.max(Math.hypot(...oldWeights), Math.hypot(...newWeights));
  const arrowScale = maxScale >= 1 && maxLength > 2 * emLength ? 1 : 1 / roundUpToNiceNumber(1 / maxScale);

  const origin = [0, 0];
  const buildArrow = (className, legendText, ...vectors) => {
    const [tail, tip] = vectors.map((vector) => chart.toPixels(scaleVector(vector, arrowScale)));
    return { className, legendText, tail, tip };
  };
  const arrows = [
    buildArrow("old", "w before", origin, step.update ? oldWeights : origin),
    buildArrow("change", "change", oldWeights, newWeights),
    buildArrow("new", step.update ? "w after" : "weights", origin, newWeights),
  ];
  return { arrows: arrows.filter(({ tail, tip }) => String(tail) !== String(tip)), arrowScale };
}

function createArrow({ className, tail, tip }, headLength) {
  const angle = Math.atan2(tail[1] - tip[1], tail[0] - tip[0]);
  const [leftBarb, rightBarb] = [angle + 0.45, angle - 0.45].map((barbAngle) => [
    tip[0] + headLength * Math.cos(barbAngle),
    tip[1] + headLength * Math.sin(barbAngle),
  ]);
  return createSvg("path", {
    class: `arrow ${className}`,
    d: `M${tail}L${tip}M${leftBarb}L${tip}L${rightBarb}`,
  });
}

/** Return hatching along the previous boundary, on the side of the class that was incorrectly predicted. */
function createErrorHatching(problem, step) {
  if (step.units.length > 1 || !step.update || problem.pick === "all") return [];
  const { chart } = plot;
  const [unit] = normalizeUnits(step.previousUnits);
  const predictedLabel = 1 - problem.points[step.rows[0]].label;
  const [[x0, x1], [y0, y1]] = chart.ranges;
  const pixelGradient = [(unit[1] * (x1 - x0)) / chart.width, ((unit[2] ?? 0) * (y0 - y1)) / chart.height];
  const offset = scaleVector(
    pixelGradient,
    ((predictedLabel ? 0.4 : -0.4) * chart.em) / Math.hypot(...pixelGradient),
  );
  const attributes = {
    class: "wrong-side",
    color: getClassColour(predictedLabel),
    transform: `translate(${offset})`,
  };
  return computeBoundaries([unit]).map((segment) => chart.createPolyline(segment, attributes));
}
