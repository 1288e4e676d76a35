/** @file The sections below the player: the final decision rule and the table of updates. */

const TABLE_PAGE_SIZE = 2000;

function renderResult() {
  const { run, formatter } = state;
  const lastStep = run.steps.at(-1);
  const pocketStep = findPocketStep(run.steps.length);
  const paragraphs = createRuleParagraphs("By the last weights", lastStep.units);
  if (pocketStep.errorCount < lastStep.errorCount) {
    const stepName = formatter.formatStepName(pocketStep.update);
    const prefix = `By the pocket's weights, from ${stepName}, with ${pluralize(pocketStep.errorCount, "row")} wrong`;
    paragraphs.push(...createRuleParagraphs(prefix, pocketStep.units));
  }
  getElement("rules").replaceChildren(...paragraphs);
}

function createRuleParagraphs(prefix, units) {
  const { problem, formatter } = state;
  const createEquation = (terms) =>
    createHtml("p", { class: "rule" }, ...terms.flatMap((term) => [createHtml("span", {}, term), " "]));
  if (!formatter.isBinary) {
    return [
      createHtml("p", {}, `${prefix}, the label is the class with the highest score:`),
      ...units.map((unit, label) =>
        createEquation([`${formatter.formatLabel(label)}:`, ...formatter.formatEquation(unit)]),
      ),
    ];
  }
  const [bias, ...weights] = units[0];
  if (weights.length === problem.inputCount && weights.every((weight) => !weight.sign)) {
    const reason = `the inputs' weights are 0, so every point scores ${formatter.formatNumber(bias)}`;
    return [createHtml("p", {}, `${prefix}, there is no line: ${reason}.`)];
  }
  return [
    createHtml("p", {}, `${prefix}, the label is ${formatter.formatLabel(1)} when`),
    createEquation([...formatter.formatEquation(units[0]), problem.ties === "negative" ? "> 0" : "≥ 0"]),
  ];
}

/** Render all steps or, for a very long run, the page of steps that contains the current one. */
function renderStepTable() {
  const { problem, run, formatter } = state;
  const table = getElement("steps");
  const stepIndex = run.steps.indexOf(getCurrentStep());
  const isPaginated = run.steps.length > 1.5 * TABLE_PAGE_SIZE;
  const offset = isPaginated ? stepIndex - (stepIndex % TABLE_PAGE_SIZE) : 0;
  if (table.renderedRun !== run || table.renderedOffset !== offset) {
    Object.assign(table, { renderedRun: run, renderedOffset: offset });
    const steps = isPaginated ? run.steps.slice(offset, offset + TABLE_PAGE_SIZE) : run.steps;
    const rows = steps.map((step, i) => {
      const followsGap = i > 0 && step.update > steps[i - 1].update + 1;
      return createStepRow(step, {
        class: followsGap ? "after-gap" : "",
        onclick: () => goToSlide(offset + i),
      });
    });
    const rowHeading = problem.pick === "all" ? "rows" : "row";
    const classHeadings = formatter.isBinary ? [] : ["class"];
    fillTable(table, ["update", rowHeading, ...classHeadings, ...formatter.weightNames, "wrong"], rows);
    getElement("pagination-note").hidden = !isPaginated;
  }
  table.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const currentRow = table.tBodies[0].rows[stepIndex - offset];
  currentRow.setAttribute("aria-current", "step");
  scrollRowIntoView(currentRow, table.parentNode, table.tHead.offsetHeight);
}

function createStepRow(step, attributes) {
  const { problem, formatter } = state;
  const point = step.update && problem.pick !== "all" ? problem.points[step.rows[0]] : null;
  const changedLabels = point ? [point.label, step.competingClass] : [...step.units.keys()];
  const cellsByUnit = formatter.isBinary
    ? [formatter.formatWeights(step.units[0])]
    : changedLabels.map((label) => [
        formatter.classNames[label],
        ...formatter.formatWeights(step.units[label]),
      ]);
  const weightCells = cellsByUnit[0].map((_, column) => cellsByUnit.map((cells) => cells[column]).join("\n"));
  const errorCell = formatCount(step.errorCount);
  if (!step.update) return createTableRow("start", ["", ...weightCells, errorCell], attributes);
  const rowCell = point ? String(point.rowNumber) : formatCount(step.previousErrorCount);
  return createTableRow(formatCount(step.update), [rowCell, ...weightCells, errorCell], attributes);
}

/** Scroll only `container`. The built-in scrollIntoView would scroll the page too. */
function scrollRowIntoView(row, container, headerHeight) {
  const top = row.offsetTop - container.scrollTop;
  if (top < headerHeight || top + row.offsetHeight > container.clientHeight) {
    container.scrollTop += top - container.clientHeight / 2;
  }
}
