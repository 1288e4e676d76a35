/**
 * @file Decision regions and boundaries, by polygon clipping. Floats suffice, because the results are only
 * drawn.
 */

const toFloats = (rationals) => rationals.map((value) => value.toNumber());
const computeFloatScore = ([bias, xWeight, yWeight = 0], [x, y]) => bias + xWeight * x + yWeight * y;
const interpolateVectors = (start, end, fraction) =>
  start.map((value, i) => value + (end[i] - value) * fraction);
const scaleVector = (vector, factor) => vector.map((value) => value * factor);
const computeDistance = (p, q) => Math.hypot(p[0] - q[0], p[1] - q[1]);

/** Convert `units` to floats in [−1, 1] with the same boundaries, so that no score overflows. */
function normalizeUnits(units) {
  const floatUnits = units.map(toFloats);
  const maxWeight = Math.max(...floatUnits.flat().map(Math.abs)) || 1;
  return floatUnits.map((unit) => unit.map((weight) => weight / maxWeight));
}

/**
 * Return `unit[i] − unit[j]` for all classes i and j. A single unit is class 1, and class 0 has zero weights.
 */
function computePairwiseDifferences(units) {
  const classUnits = units.length === 1 ? [units[0].map(() => 0), units[0]] : units;
  return classUnits.map((first) => classUnits.map((second) => first.map((weight, j) => weight - second[j])));
}

/**
 * Return the visible polygon in which each class scores highest. It is empty for classes with equal weights.
 */
function computeRegions(units) {
  const isZero = (difference) => difference.every((weight) => weight === 0);
  return computePairwiseDifferences(units).map((differences) =>
    differences.filter(isZero).length > 1 ? [] : differences.reduce(clipPolygon, plot.chart.corners),
  );
}

/** Return the visible line segments on which two classes tie for the highest score. */
function computeBoundaries(units) {
  const { corners } = plot.chart;
  return computePairwiseDifferences(units).flatMap((differences, label) =>
    differences.slice(0, label).flatMap((difference, competingClass) => {
      const constraints = differences.filter((_, i) => i !== label && i !== competingClass);
      const chord = corners.flatMap((corner, i) => findCrossings(corners.at(i - 1), corner, difference));
      const vertices = constraints.reduce(clipPolygon, chord);
      const [start] = vertices;
      const end = vertices.toSorted((a, b) => computeDistance(a, start) - computeDistance(b, start)).at(-1);
      return end && computeDistance(end, start) ? [[start, end]] : [];
    }),
  );
}

/** Return the part of a convex `polygon` where `unit` scores >= 0 (Sutherland-Hodgman). */
function clipPolygon(polygon, unit) {
  return polygon.flatMap((vertex, i) => {
    const crossings = findCrossings(polygon.at(i - 1), vertex, unit);
    return computeFloatScore(unit, vertex) >= 0 ? [...crossings, vertex] : crossings;
  });
}

/** Return the zero or one points where the segment from `start` to `end` crosses the boundary of `unit`. */
function findCrossings(start, end, unit) {
  const startScore = computeFloatScore(unit, start);
  const endScore = computeFloatScore(unit, end);
  const isSameSide = startScore < 0 === endScore < 0;
  return isSameSide ? [] : [interpolateVectors(start, end, startScore / (startScore - endScore))];
}

function createRegion(polygon, label) {
  return plot.chart.createPolyline(polygon, { class: "region", color: getClassColour(label) });
}
