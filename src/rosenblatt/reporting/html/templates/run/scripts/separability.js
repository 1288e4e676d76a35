/**
 * @file Exact linear separability in the plane: two classes are separable unless their convex hulls
 * intersect.
 */

/** Return two groups of points of different classes whose hulls intersect, or null if there are none. */
function findConflict(points) {
  const labels = [...new Set(points.map((point) => point.label))].sort((a, b) => a - b);
  const hulls = labels.map((label) => computeConvexHull(points.filter((point) => point.label === label)));
  for (const [i, firstHull] of hulls.entries()) {
    for (const secondHull of hulls.slice(i + 1)) {
      const intersection = findHullIntersection(firstHull, secondHull);
      if (intersection) return intersection;
    }
  }
  return null;
}

/** Return two parallel `gates` whose conjunction fires on exactly the points of class `label`, or null. */
function findTwoGateSolution(points) {
  for (const label of [1, 0]) {
    const positives = points.filter((point) => point.label === label);
    const negatives = points.filter((point) => point.label !== label);
    const edges = [positives, negatives].map(computeConvexHull).flatMap(listEdges);
    for (const [a, b] of edges) {
      let normal = [ZERO, b.x[1].subtract(a.x[1]), a.x[0].subtract(b.x[0])];
      if ((normal[1].sign || normal[2].sign) < 0) normal = negateUnit(normal);
      const gates = [normal, negateUnit(normal)].map((unit) => fitBias(unit, positives, negatives));
      if (gates.includes(null)) continue;
      const isRejected = (point) => gates.some((gate) => computeScore(gate, point.x).sign < 0);
      if (negatives.every(isRejected)) return { label, gates };
    }
  }
  return null;
}

/**
 * Return `unit` with a bias that puts its boundary midway between the lowest score of `positives` and the
 * next lower score of `negatives`. Return null if none of `negatives` has a lower score.
 */
function fitBias(unit, positives, negatives) {
  const sortScores = (points) =>
    points.map((point) => computeScore(unit, point.x)).sort((a, b) => a.compare(b));
  const [minPositiveScore] = sortScores(positives);
  const negativeScore = sortScores(negatives).findLast((score) => score.compare(minPositiveScore) < 0);
  if (!negativeScore) return null;
  return unit.with(0, minPositiveScore.add(negativeScore).multiply(new Rational(-1n, 2n)));
}

/**
 * Return a vertex, edge or triangle of each hull such that the two intersect, or null. Simpler cases come
 * first.
 */
function findHullIntersection(firstHull, secondHull) {
  const isSameVertex = ([p], [q]) => comparePoints(p, q) === 0;
  const isOnEdge = ([p], [a, b]) =>
    computeOrientation(a, b, p) === 0 && comparePoints(a, p) === comparePoints(p, b);
  const isStraddling = ([a, b], [c, d]) => computeOrientation(a, b, c) * computeOrientation(a, b, d) < 0;
  const isCrossing = (first, second) => isStraddling(first, second) && isStraddling(second, first);
  const isInTriangle = ([p], triangle) =>
    listEdges(triangle).every(([a, b]) => computeOrientation(a, b, p) >= 0);
  const cases = [
    [listVertices, listVertices, isSameVertex],
    [listVertices, listEdges, isOnEdge],
    [listEdges, listEdges, isCrossing],
    [listVertices, listTriangles, isInTriangle],
  ];
  for (const [listFirstSimplices, listSecondSimplices, isIntersecting] of cases) {
    for (const [first, second] of [
      [firstHull, secondHull],
      [secondHull, firstHull],
    ]) {
      for (const simplex of listFirstSimplices(first)) {
        const match = listSecondSimplices(second).find((candidate) => isIntersecting(simplex, candidate));
        if (match) return [simplex, match];
      }
    }
  }
  return null;
}

/** Return the hull's vertices in counterclockwise order, by Andrew's monotone chain. */
function computeConvexHull(points) {
  const uniquePoints = points
    .toSorted(comparePoints)
    .filter((point, i, sorted) => i === 0 || comparePoints(sorted[i - 1], point));
  if (uniquePoints.length < 3) return uniquePoints;
  const buildChain = (sortedPoints) => {
    const chain = [];
    for (const point of sortedPoints) {
      while (chain.length > 1 && computeOrientation(chain.at(-2), chain.at(-1), point) <= 0) chain.pop();
      chain.push(point);
    }
    return chain.slice(0, -1);
  };
  return [...buildChain(uniquePoints), ...buildChain(uniquePoints.toReversed())];
}

const listVertices = (polygon) => polygon.map((vertex) => [vertex]);
const listEdges = (polygon) =>
  polygon.length < 2 ? [] : polygon.map((vertex, i) => [polygon.at(i - 1), vertex]);
const listTriangles = (polygon) => polygon.slice(2).map((vertex, i) => [polygon[0], polygon[i + 1], vertex]);
const negateUnit = (unit) => unit.map((weight) => weight.negate());
const comparePoints = (p, q) => p.x[0].compare(q.x[0]) || p.x[1].compare(q.x[1]);

/** Return 1 if the points `a`, `b` and `c` are counterclockwise, −1 if clockwise, and 0 if collinear. */
function computeOrientation(a, b, c) {
  const [bx, by] = b.x.map((value, axis) => value.subtract(a.x[axis]));
  const [cx, cy] = c.x.map((value, axis) => value.subtract(a.x[axis]));
  return bx.multiply(cy).compare(by.multiply(cx));
}
