/** @file Greedy placement of row numbers, so that each is unambiguously next to its point. */

/**
 * Candidate directions from a point, in radians counterclockwise from the right. Above and below come first.
 */
const LABEL_ANGLES = [2, 6, 0, 4, 1, 3, 7, 5].map((octant) => (octant * Math.PI) / 4);

/** Return a label for each cluster of coincident rows. A cluster with no free space gets only its tooltip. */
function createRowLabels(clusters, points) {
  const placedBoxes = [];
  for (const cluster of clusters) {
    const rowNumbers = cluster.rows.slice(0, 3).map((row) => points[row].rowNumber);
    if (cluster.rows.length > 3) rowNumbers.push("…");
    const shortText = rowNumbers.join(", ");
    const texts = points.length <= 6 ? [`row ${shortText}`, shortText] : [shortText];
    // A highlighted point's label goes outside its ring if possible.
    const gaps = scaleVector(cluster.isHighlighted ? [2, 1.35] : [1.35], cluster.radius);
    const candidateBoxes = texts.flatMap((text) =>
      gaps.flatMap((gap) => LABEL_ANGLES.map((angle) => computeLabelBox(cluster.position, gap, angle, text))),
    );
    const freeBox = candidateBoxes.find(
      (box) =>
        isUnambiguous(box, cluster, clusters) &&
        !placedBoxes.some((placedBox) => isOverlapping(box, placedBox)),
    );
    if (freeBox) placedBoxes.push(freeBox);
  }
  return placedBoxes.map(({ text, centre: [x, y] }) => createSvg("text", { x, y }, text));
}

/** Return the bounding box of `text`, `gap` pixels from `position` in the direction `angle`. */
function computeLabelBox(position, gap, angle, text) {
  const { em } = plot.chart;
  const halfSize = [0.26 * em * text.length + 1, 0.42 * em];
  const direction = [Math.cos(angle), -Math.sin(angle)];
  const centre = direction.map(
    (component, axis) => position[axis] + gap * component + halfSize[axis] * Math.round(component),
  );
  return { text, centre, halfSize };
}

function isOverlapping(a, b) {
  return [0, 1].every(
    (axis) => Math.abs(a.centre[axis] - b.centre[axis]) < a.halfSize[axis] + b.halfSize[axis],
  );
}

/** Return whether `box` is inside the chart, covers no other cluster, and is nearest to `targetCluster`. */
function isUnambiguous(box, targetCluster, clusters) {
  const { left, right, top, bottom, em } = plot.chart;
  const [x, y] = box.centre;
  const isInside =
    left < x - box.halfSize[0] && x + box.halfSize[0] < right + em / 2 && top < y && y < bottom;
  const targetDistance = computeDistance(targetCluster.position, box.centre);
  const isDistant = ({ position, radius }) =>
    computeDistance(position, box.centre) > targetDistance + 0.5 &&
    !isOverlapping(box, { centre: position, halfSize: [radius, radius] });
  return isInside && clusters.every((cluster) => cluster === targetCluster || isDistant(cluster));
}
