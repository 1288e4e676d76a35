/** @file Chart axes, and conversion between data coordinates and pixels. Axis 0 is x, and axis 1 is y. */

/** Return the smallest number >= `value` that is 1, 2 or 5 times a power of ten. */
function roundUpToNiceNumber(value) {
  const exponent = Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((mantissa) => Number(`${mantissa}e${exponent}`)).find((number) => number >= value);
}

const roundToMultiple = (value, step) => Number((Math.round(value / step) * step).toPrecision(15));
const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

/** Estimate the width in em of the longest label of `ticks`, counting at least `minLength` characters. */
function estimateLabelWidth(ticks, minLength) {
  return 0.62 * Math.max(minLength, ...ticks.map((tick) => formatSigned(tick).length));
}

class Chart {
  /**
   * @param {SVGElement} element
   * @param {function(number, number): number[][]} getRanges Maps a width and height in pixels to the axes' ranges.
   * @param {number[]} minTickSteps The smallest distance between ticks on each axis.
   */
  constructor(element, getRanges, minTickSteps = [0, 0]) {
    const { width, height } = element.getBoundingClientRect();
    element.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.em = parseFloat(getComputedStyle(element).fontSize);
    this.minTickSteps = minTickSteps;
    this.top = 0.6 * this.em;
    this.bottom = height - 1.6 * this.em;
    this.right = width - 0.8 * this.em;
    // The left margin depends on the y labels, so the ranges are computed twice.
    this.ranges = getRanges(width, this.height);
    this.left = (1 + estimateLabelWidth(this.computeTicks(1), 2)) * this.em;
    this.ranges = getRanges(this.width, this.height);
  }

  get width() {
    return this.right - this.left;
  }

  get height() {
    return this.bottom - this.top;
  }

  /** The corners in data coordinates, counterclockwise from the bottom left. */
  get corners() {
    const [[x0, x1], [y0, y1]] = this.ranges;
    return [
      [x0, y0],
      [x1, y0],
      [x1, y1],
      [x0, y1],
    ];
  }

  containsPoint(point) {
    return this.ranges.every(([low, high], axis) => low <= point[axis] && point[axis] <= high);
  }

  toPixels([x, y]) {
    const [[x0, x1], [y0, y1]] = this.ranges;
    return [
      this.left + ((x - x0) / (x1 - x0)) * this.width,
      this.bottom - ((y - y0) / (y1 - y0)) * this.height,
    ];
  }

  /** Convert a pixel position to data coordinates, clamped to the ranges. */
  fromPixels([x, y]) {
    const fractions = [(x - this.left) / this.width, (this.bottom - y) / this.height];
    return this.ranges.map(([low, high], axis) => low + (high - low) * clampValue(fractions[axis], 0, 1));
  }

  createPolyline(points, attributes) {
    return createSvg("polyline", {
      points: points.map((point) => this.toPixels(point)).join(" "),
      ...attributes,
    });
  }

  computeTicks(axis) {
    const [low, high] = this.ranges[axis];
    const pixelLength = axis ? this.height : this.width;
    const generateTicks = (spacingEm) => {
      const minStep = ((high - low) * spacingEm * this.em) / Math.max(pixelLength, 1);
      const step = roundUpToNiceNumber(Math.max(minStep, this.minTickSteps[axis]));
      const firstIndex = Math.ceil(low / step);
      const tickCount = Math.floor(high / step) - firstIndex + 1;
      return Array.from({ length: tickCount }, (_, i) => roundToMultiple((firstIndex + i) * step, step));
    };
    const ticks = generateTicks(axis && pixelLength < 12 * this.em ? 1.8 : 4);
    const labelSpacingEm = estimateLabelWidth(ticks, 0) + 1;
    return axis === 0 && labelSpacingEm > 4 ? generateTicks(labelSpacingEm) : ticks;
  }

  /** Return the grid lines, tick labels and border. */
  createAxes(yTicks = this.computeTicks(1)) {
    const createTick = (value, gridPath, labelAttributes) => [
      createSvg("path", { d: gridPath, class: value ? "grid" : "grid zero" }),
      createSvg("text", labelAttributes, formatSigned(value)),
    ];
    const xElements = this.computeTicks(0).flatMap((value) => {
      const [x] = this.toPixels([value, 0]);
      const labelAttributes = { x, y: this.bottom + 1.25 * this.em, class: "x-tick" };
      return createTick(value, `M${x} ${this.top}V${this.bottom}`, labelAttributes);
    });
    const yElements = yTicks.flatMap((value) => {
      const [, y] = this.toPixels([0, value]);
      const labelAttributes = { x: this.left - 0.5 * this.em, y: y + 0.35 * this.em, class: "y-tick" };
      return createTick(value, `M${this.left} ${y}H${this.right}`, labelAttributes);
    });
    return [
      ...xElements,
      ...yElements,
      this.createPolyline([...this.corners, this.corners[0]], { class: "grid" }),
    ];
  }
}
