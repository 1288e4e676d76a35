/** @file The text that describes a run and the arithmetic of each step. */

const MAX_DISPLAYED_INPUTS = 6;

/** Formats a Problem and its Run. A step's description is `{title, explanation, calculation, tableRows}`. */
class RunFormatter {
  constructor(problem, run) {
    this.problem = problem;
    this.run = run;
    this.inputNames = truncateNames(problem.inputNames, 24);
    this.classNames = truncateNames(problem.classes, 24);
    this.isBinary = problem.classes.length === 2;
    this.ellipsis = problem.inputCount > MAX_DISPLAYED_INPUTS ? ["…"] : [];
    this.weightNames = ["bias", ...this.inputNames.slice(0, MAX_DISPLAYED_INPUTS), ...this.ellipsis];
  }

  // A floating-point run shows one note about rounding, instead of prefixing every number with ≈.
  formatNumber = (value) =>
    this.run.isExact ? formatRational(value) : formatRational(value, 8).replace("≈", "");
  formatLabel = (label) => `"${this.classNames[label]}"`;
  formatCoordinates = (point) => `(${[...point.x.map(this.formatNumber), ...this.ellipsis].join(",\u00a0")})`;
  formatWeights = (unit) => [
    ...unit.slice(0, MAX_DISPLAYED_INPUTS + 1).map(this.formatNumber),
    ...this.ellipsis,
  ];
  formatStepName = (update) => (update ? `update ${formatCount(update)}` : "the start");
  formatRow = (point) =>
    `Row ${point.rowNumber}: ${this.formatCoordinates(point)}, ${this.formatLabel(point.label)}`;

  formatFactor(value) {
    const needsParentheses = value.sign < 0 || String(value).includes("/");
    return needsParentheses ? `(${this.formatNumber(value)})` : this.formatNumber(value);
  }

  formatHeadline() {
    const { stopReason, updateCount, cycle, steps } = this.run;
    if (!this.problem.points.length) return "Add some points for the perceptron to learn from.";
    if (stopReason === "converged") {
      if (!updateCount) return "The starting weights get every row right, so no update was needed.";
      return `After ${pluralize(updateCount, "update")} the perceptron gets every row right.`;
    }
    if (stopReason === "hand")
      return `Your turn: ${pluralize(steps.at(-1).errorCount, "row is", "rows are")} wrong.`;
    if (cycle) return `The perceptron goes round a cycle of ${pluralize(cycle.length, "update")} for ever.`;
    return `After ${pluralize(updateCount, "update")} the perceptron has not converged.`;
  }

  /** Explain whether more updates could make the run converge. */
  explainConvergence() {
    const { stopReason, isSeparable, conflict, cycle, convergenceMessage = "" } = this.run;
    const { inputCount, learnBias } = this.problem;
    const boundaryNoun = ["threshold", "line", "plane"][Math.min(inputCount, 3) - 1];
    if (stopReason === "converged") return "";
    if (conflict)
      return `No ${boundaryNoun} can divide the classes, because ${this.explainConflict(conflict)}.`;
    if (stopReason === "hand") return "Pick a ringed point, and watch the line move.";
    if (!isSeparable) return convergenceMessage;
    if (learnBias) return "A line can divide the classes, so with enough updates the run will converge.";
    const constraint = hasNoBias(this.problem) ? "no bias" : "its bias fixed";
    const outcome = cycle ? "never finds" : "may never find";
    return `A line can divide the classes, but with ${constraint} this run ${outcome} one.`;
  }

  /** Return a warning if the page stopped the run before `maxUpdates`, else "". */
  formatLimitWarning() {
    if (!this.run.isTruncated) return "";
    const size = `${pluralize(this.problem.points.length, "point")} of ${this.classNames.length} classes`;
    const limit = pluralize(this.run.updateLimit, "update");
    return `With ${size}, this page stops at ${limit} to stay responsive. The command can continue.`;
  }

  explainConflict(groups) {
    const [smallerGroup, largerGroup] = groups
      .map((group) => group.toSorted((a, b) => a.rowNumber - b.rowNumber))
      .sort((a, b) => a.length - b.length || a[0].rowNumber - b[0].rowNumber);
    if (largerGroup.length === 1) {
      const rows = `rows ${smallerGroup[0].rowNumber} and ${largerGroup[0].rowNumber}`;
      const [firstLabel, secondLabel] = [smallerGroup, largerGroup].map(([point]) =>
        this.formatLabel(point.label),
      );
      return `${rows} have the same inputs, but one is ${firstLabel} and the other ${secondLabel}`;
    }
    const smallerText = this.formatPointGroup(smallerGroup);
    const largerText = this.formatPointGroup(largerGroup);
    if (smallerGroup.length === 1) return `${smallerText} lies between ${largerText}`;
    if (largerGroup.length === 2) return `${smallerText} cross ${largerText}`;
    return `a weighted average of ${smallerText} is also one of ${largerText}`;
  }

  /** Identify `points` of one class by their coordinates if those are short, else by their row numbers. */
  formatPointGroup(points) {
    const label = this.formatLabel(points[0].label);
    const pluralSuffix = points.length > 1 ? "s" : "";
    const coordinates = points.map(this.formatCoordinates);
    if (this.problem.inputCount <= 3 && coordinates.every((text) => text.length <= 16)) {
      return `the ${label} point${pluralSuffix} ${formatList(coordinates)}`;
    }
    const rowNumbers = points.map((point) => String(point.rowNumber));
    if (rowNumbers.length > 6) rowNumbers.splice(5, Infinity, `${rowNumbers.length - 5} more`);
    return `the ${label} row${pluralSuffix} ${formatList(rowNumbers)}`;
  }

  describeUpdateRule() {
    const rule = this.isBinary
      ? `w ← w + rate × y × x, where y is +1 for ${this.formatLabel(1)} and −1 for ${this.formatLabel(0)}`
      : "rate × x is added to the weights of its class, and subtracted from those of the best other class";
    const biasNote = hasNoBias(this.problem)
      ? "There is no bias."
      : "The bias is the weight of an input of 1.";
    return `While a row is wrong, ${rule}. ${biasNote}`;
  }

  describeStep(step) {
    return step.update ? this.describeUpdate(step) : this.describeInitialStep(step);
  }

  describeInitialStep({ units }) {
    const isAllZero = units.flat().every((weight) => weight.sign === 0);
    const decisionRule = this.isBinary
      ? `A positive score means ${this.formatLabel(1)}, and a negative one ${this.formatLabel(0)}.`
      : "The class with the highest score wins.";
    const terms = this.inputNames.slice(0, 3).map((name, i) => `w${"₁₂₃"[i]} × ${name}`);
    if (this.problem.inputCount > 3) terms.push("…");
    return {
      title: "The start",
      explanation: isAllZero ? `${decisionRule} So far every score is 0.` : decisionRule,
      calculation: `score = ${["bias", ...terms].join(" + ")}`,
      tableRows: units.map((unit, label) => [
        this.isBinary ? "weights" : this.formatLabel(label),
        this.formatWeights(unit),
      ]),
    };
  }

  describeUpdate(step) {
    const { pick, points, rate, learnBias } = this.problem;
    const { cycle, stopReason, updateCount } = this.run;
    let title = `Update ${formatCount(step.update)}`;
    if (!cycle && stopReason !== "hand") title += ` of ${formatCount(updateCount)}`;
    if (pick === "all") {
      const errors = pluralize(step.previousErrorCount, "row was", "rows were");
      return {
        title,
        explanation: `${errors} wrong, and their changes are summed.`,
        calculation: this.isBinary ? `change = ${this.formatFactor(rate)} × Σ y × x` : "",
        tableRows: step.units.flatMap((_, unitIndex) => this.formatWeightChange(step, unitIndex, "change")),
      };
    }
    const point = points[step.rows[0]];
    const delta = `${this.formatFactor(rate)} × (${learnBias ? 1 : 0}, x)`;
    if (this.isBinary) {
      const tableRows = this.formatWeightChange(step, 0, `${point.label ? "+" : "−"} ${delta}`);
      return { title, ...this.explainBinaryError(step, point), tableRows };
    }
    const tableRows = [
      ...this.formatWeightChange(step, point.label, `+ ${delta}`),
      ...this.formatWeightChange(step, step.competingClass, `− ${delta}`),
    ];
    return { title, ...this.explainMulticlassError(step, point), tableRows };
  }

  explainBinaryError(step, point) {
    const { theta, inputCount } = this.problem;
    const threshold = this.formatNumber(point.label ? theta : theta.negate());
    const requirement = isTieCorrect(this.problem, point.label)
      ? `of ${threshold} or ${point.label ? "more" : "less"}`
      : `${point.label ? "above" : "below"} ${threshold}`;
    let expansion = "";
    if (inputCount <= 3) {
      const [bias, ...weights] = step.previousUnits[0];
      const products = weights.map(
        (weight, j) => `${this.formatFactor(weight)} × ${this.formatFactor(point.x[j])}`,
      );
      expansion = `= ${[this.formatNumber(bias), ...products].join(" + ")} `;
    }
    return {
      explanation: `${this.describeTrueClass(point)}, so it needed a score ${requirement}.`,
      calculation: `score ${expansion}${this.formatPreviousScore(step, point, 0)}`,
    };
  }

  explainMulticlassError(step, point) {
    const { theta } = this.problem;
    const comparison = isTieCorrect(this.problem, point.label, step.competingClass)
      ? "at least"
      : "more than";
    const margin = theta.sign ? ` by ${comparison} ${this.formatNumber(theta)}` : "";
    const competitor = this.formatLabel(step.competingClass);
    return {
      explanation: `${this.describeTrueClass(point)}, but that class did not beat ${competitor}${margin}.`,
      calculation: [point.label, step.competingClass]
        .map((label) => `score of ${this.formatLabel(label)} ${this.formatPreviousScore(step, point, label)}`)
        .join(", "),
    };
  }

  describeTrueClass(point) {
    const coordinates = this.problem.inputCount <= 3 ? `, ${this.formatCoordinates(point)},` : "";
    return `Row ${point.rowNumber}${coordinates} is ${this.formatLabel(point.label)}`;
  }

  /** Format the score of `point` before the update, with a leading = or ≈. */
  formatPreviousScore(step, point, unitIndex) {
    const text = step.unitScores
      ? formatRational(step.unitScores[unitIndex], 8)
      : this.formatNumber(computeScore(step.previousUnits[unitIndex], point.x));
    return text.startsWith("≈") || !this.run.isExact ? `≈ ${text.replace("≈", "")}` : `= ${text}`;
  }

  /**
   * Return the table rows `[heading, cells, className]` of one unit's old weights, change and new weights.
   */
  formatWeightChange(step, unitIndex, heading) {
    const oldUnit = step.previousUnits[unitIndex];
    const newUnit = step.units[unitIndex];
    const deltas = newUnit.slice(0, MAX_DISPLAYED_INPUTS + 1).map((weight, j) => weight.subtract(oldUnit[j]));
    const deltaCells = this.formatWeights(deltas).map((text, j) =>
      deltas[j]?.sign > 0 ? text.replace(/^≈?/, "$&+") : text,
    );
    const prefix = this.isBinary ? "" : `${this.formatLabel(unitIndex)} `;
    return [
      [`${prefix}before`, this.formatWeights(oldUnit)],
      [heading, deltaCells],
      [`${prefix}after`, this.formatWeights(newUnit), "total"],
    ];
  }

  /**
   * Describe the error count after `step`, the optional `pocketStep` and, at the last step, the stop reason.
   */
  describeOutcome(step, pocketStep) {
    const { cycle, stopReason, steps } = this.run;
    const previousCount = step.update ? `${formatCount(step.previousErrorCount)} → ` : "";
    const rowCount = formatCount(this.problem.rowCount);
    const sentences = [`Wrong rows: ${previousCount}${formatCount(step.errorCount)} of ${rowCount}.`];
    const isLastStep = step === steps.at(-1);
    if (isLastStep && cycle) {
      const cycleStart = `${cycle.start ? "after" : "at"} ${this.formatStepName(cycle.start)}`;
      const firstRepeat = formatCount(cycle.start + 1);
      sentences.push(`The run is back where it was ${cycleStart}, so it repeats from update ${firstRepeat}.`);
    } else if (isLastStep && stopReason === "limit") {
      sentences.push(this.formatLimitWarning() || "The run stops here, at its limit.");
    }
    if (pocketStep) {
      const pocket = `${formatCount(pocketStep.errorCount)} wrong, from ${this.formatStepName(pocketStep.update)}`;
      sentences.push(`The pocket keeps the best so far: ${pocket}.`);
    }
    return sentences.join(" ");
  }

  /** Return the signed terms of a unit's score, one string per term. */
  formatEquation([bias, ...weights]) {
    const names = truncateNames(this.problem.inputNames, 40);
    const terms = weights.map((weight, j) => [weight, ` × ${names[j]}`]).filter(([weight]) => weight.sign);
    if (bias.sign || !terms.length) terms.push([bias, ""]);
    const texts = terms.map(([coefficient, suffix], i) => {
      const [plus, minus] = i === 0 ? ["", "−"] : ["+ ", "− "];
      return `${coefficient.sign < 0 ? minus : plus}${this.formatNumber(coefficient.abs())}${suffix}`;
    });
    if (weights.length < this.problem.inputCount) texts.push("+ …");
    return texts;
  }

  describeTwoGateSolution({ label, gates }) {
    const { points } = this.problem;
    const evaluateGates = (point) => gates.map((gate) => Number(computeScore(gate, point.x).sign >= 0));
    const binaryPoints = ["0,0", "0,1", "1,0", "1,1"].map((key) =>
      points.find((point) => String(point.x) === key),
    );
    const formatGateHeading = (gateIndex) => {
      const heading = `gate ${gateIndex + 1}`;
      if (!binaryPoints.every(Boolean)) return heading;
      const truthTable = binaryPoints.map((point) => evaluateGates(point)[gateIndex]).join("");
      const gateName = { "0111": "OR", 1110: "NAND" }[truthTable];
      return gateName ? `${heading} (${gateName})` : heading;
    };
    return {
      title: "Two lines can do it",
      explanation: `Each line is a gate. A third gate, AND, gives ${this.formatLabel(label)} where both fire: in the strip between them.`,
      calculation: gates
        .map((gate, i) => `gate ${i + 1}: ${this.formatEquation(gate).join(" ")} ≥ 0`)
        .join("\n"),
      tableHeadings: ["point", formatGateHeading(0), formatGateHeading(1), "AND"],
      tableRows: points.slice(0, 8).map((point) => {
        const outputs = evaluateGates(point);
        return [this.formatCoordinates(point), [...outputs, Math.min(...outputs)].map(String)];
      }),
    };
  }
}
