/** @file The forms that edit the settings, the initial weights and the points. */

const MAX_FILE_BYTES = 1e6;

/** Call `action`. If it throws an InputError, show the message next to `control`. */
function runWithValidation(control, action) {
  for (const staleMessage of document.querySelectorAll(".input-error")) staleMessage.remove();
  control.removeAttribute("aria-invalid");
  try {
    action();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    control.setAttribute("aria-invalid", true);
    const suffix = control.matches("input") ? " The run keeps the last valid number." : "";
    const message = createHtml("span", { class: "input-error", role: "alert" }, error.message + suffix);
    (control.closest(".buttons, .frame") ?? control).after(message);
  }
}

/** Set the value of `field`, unless the user is typing in it. Replacing the element would lose the focus. */
function setFieldValue(field, value) {
  if (field === document.activeElement && field.matches("input")) return;
  field.value = value ?? "";
  field.removeAttribute("aria-invalid");
  field.parentNode.querySelector(".input-error")?.remove();
}

function createNumberField(name, onChange) {
  const oninput = ({ target }) =>
    runWithValidation(target, () => onChange(parseNumber(normalizeDecimalComma(target.value), name)));
  return createHtml("input", { "aria-label": name, autocomplete: "off", spellcheck: false, oninput });
}

/** Resize `table` to `rowCount` rows, reusing the existing ones if possible, and return each row's fields. */
function resizeTable(table, headings, rowCount, createRow) {
  const layoutKey = JSON.stringify([headings, state.problem.classes]);
  if (table.dataset.layoutKey !== layoutKey) fillTable(table, headings, []);
  table.dataset.layoutKey = layoutKey;
  const [body] = table.tBodies;
  while (body.rows.length > rowCount) body.lastChild.remove();
  while (body.rows.length < rowCount) body.append(createRow(body.rows.length));
  return [...body.rows].map((row) => [...row.querySelectorAll("input, select")]);
}

function renderSettings() {
  const { problem, formatter } = state;
  getElement("rule").textContent = formatter.describeUpdateRule();
  // A bias fixed at 0 is shown as "no bias", unless the user has just selected "is fixed" to type a value.
  const showsNoBias = hasNoBias(problem) && getElement("learnBias").value !== "false";
  const values = { ...problem, learnBias: showsNoBias ? "none" : problem.learnBias };
  for (const name of Object.keys(SETTING_PARSERS)) setFieldValue(getElement(name), values[name]);
  getElement("limit-warning").textContent = formatter.formatLimitWarning();
  getElement("seed").parentNode.hidden = !SEEDED_PICKS.includes(problem.pick) || !config.isEditable;
  getElement("maxPasses").parentNode.hidden = !PICKS_WITH_PASSES.includes(problem.pick);
  getElement("maxUpdates").parentNode.hidden = !config.isEditable;
  const [, stepOption, negativeOption] = getElement("ties").options;
  stepOption.text = formatter.isBinary ? `counts as ${formatter.formatLabel(1)}` : "goes to the first class";
  negativeOption.text = formatter.isBinary ? `counts as ${formatter.formatLabel(0)}` : stepOption.text;
  negativeOption.hidden = !formatter.isBinary;
}

function renderEditors() {
  const { problem, run, formatter } = state;
  const { initialUnits, points } = problem;
  const unitFields = resizeTable(
    getElement("start"),
    ["", ...formatter.weightNames],
    initialUnits.length,
    createUnitRow,
  );
  for (const [unitIndex, fields] of unitFields.entries()) {
    fields.forEach((field, j) => setFieldValue(field, initialUnits[unitIndex][j]));
  }
  const headings = ["row", ...formatter.inputNames, truncateText(problem.target || "label", 24), ""];
  const pointFields = resizeTable(getElement("points"), headings, points.length, createPointRow);
  for (const [row, fields] of pointFields.entries()) {
    const { x, label, rowNumber } = points[row];
    fields.forEach((field, j) => setFieldValue(field, [...x, label][j]));
    fields[0].closest("tr").cells[0].textContent = rowNumber;
  }
  getElement("points").classList.toggle("manual", problem.pick === "hand");
  getElement("starting-line").hidden = !formatter.isBinary;
  // One span per token keeps a line break from splitting an option.
  const tokens = formatCommand(problem, run).split(" ");
  getElement("command").replaceChildren(
    ...tokens.flatMap((token, i) => [i ? " " : "", createHtml("span", {}, token)]),
  );
  renderTools();
}

function createUnitRow(unitIndex) {
  const { formatter } = state;
  const suffix = formatter.isBinary ? "" : ` of ${formatter.formatLabel(unitIndex)}`;
  const fields = formatter.weightNames.map((name, j) =>
    createNumberField(`The starting ${j ? `weight of ${name}` : name}${suffix}`, (value) => {
      const { initialUnits } = state.problem;
      editProblem({ initialUnits: initialUnits.with(unitIndex, initialUnits[unitIndex].with(j, value)) });
    }),
  );
  return createTableRow(`Start${suffix}`, fields);
}

function createPointRow(row) {
  const { formatter } = state;
  const getPoints = () => state.problem.points;
  const editPoint = (changes) =>
    editProblem({ points: getPoints().with(row, { ...getPoints()[row], ...changes }) });
  const deletePoint = () => {
    editProblem({ points: getPoints().toSpliced(row, 1) });
    if (row === getPoints().length) getElement("add").focus();
  };
  const inputFields = formatter.inputNames.map((name, j) =>
    createNumberField(`${name} of row ${row}`, (value) =>
      editPoint({ x: getPoints()[row].x.with(j, value) }),
    ),
  );
  const labelField = createHtml(
    "select",
    {
      "aria-label": `Label of row ${row}`,
      onchange: ({ target }) => editPoint({ label: Number(target.value) }),
    },
    ...formatter.classNames.map((name, value) => createHtml("option", { value }, name)),
  );
  const learnAttributes = {
    class: "learn",
    "aria-label": `Learn from row ${row}`,
    onclick: () => applyManualUpdate([row]),
  };
  const deleteAttributes = { class: "remove", "aria-label": `Delete row ${row}`, onclick: deletePoint };
  const buttons = [
    createHtml("button", learnAttributes, "Learn"),
    createHtml("button", deleteAttributes, "Delete"),
  ];
  return createTableRow("", [...inputFields, labelField, createHtml("span", {}, ...buttons)]);
}

function addPoint(point, control = getElement("plane")) {
  runWithValidation(control, () => {
    const points = [...state.problem.points, point];
    checkProblemSize(points, state.problem.classes);
    editProblem({ points });
  });
}

/** Replace the points with those of the CSV `text`, which is null for a file that is too large. */
function importCsv(control, text, source) {
  runWithValidation(control, () => {
    checkInput(text !== null, "This file is too large for the page. Use rosenblatt pla.");
    editProblem({ ...parseCsv(text), source }, { resetsBounds: true });
    getElement("heading").scrollIntoView({ block: "nearest" });
  });
}

function initializeForms() {
  for (const [name, parse] of Object.entries(SETTING_PARSERS)) {
    getElement(name).oninput = ({ target }) =>
      runWithValidation(target, () => editProblem({ [name]: parse(normalizeDecimalComma(target.value)) }));
  }
  getElement("learnBias").oninput = ({ target }) => {
    const changes = { learnBias: target.value === "true" };
    if (target.value === "none")
      changes.initialUnits = state.problem.initialUnits.map((unit) => unit.with(0, ZERO));
    editProblem(changes);
  };
  getElement("add").onclick = ({ target }) => {
    const { chart } = plot;
    const centre = chart.toPixels(interpolateVectors(chart.corners[0], chart.corners[2], 0.5));
    addPoint({ x: snapToGrid(centre), label: 1 }, target);
    getElement("points").tBodies[0].lastChild.querySelector("input").focus();
  };
  getElement("clear").onclick = () => editProblem({ points: [] });
  getElement("open").onclick = () => getElement("file").click();
  getElement("file").onchange = async ({ target }) => {
    const [file] = target.files;
    const text = file.size < MAX_FILE_BYTES ? await file.text() : null;
    importCsv(getElement("open"), text, file.name);
    target.value = "";
  };
  getElement("use-pasted").onclick = () =>
    importCsv(getElement("pasted"), getElement("pasted").value, "Pasted points");
  getElement("save").onclick = () => {
    const href = URL.createObjectURL(new Blob([formatCsv(state.problem)], { type: "text/csv" }));
    createHtml("a", { href, download: "points.csv" }).click();
  };
}
