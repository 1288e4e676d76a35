/**
 * @file A problem as a shell command or a URL fragment. Users share these URLs, so their format must not
 * change.
 */

const quoteForShell = (text) => (/^[\w+.,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** Return the command that reproduces `run` from the exported CSV, or a comment on why there is none. */
function formatCommand(problem, run) {
  const { classes, points, pick, initialUnits, hasRandomStart, maxPasses } = problem;
  const usesSeed = SEEDED_PICKS.includes(pick) || hasRandomStart;
  if (pick === "hand") return "# No command picks by hand.";
  if (usesSeed && problem.seed === null) return "# This run's seed is too large for the command.";
  if (new Set(points.map((point) => point.label)).size < classes.length) {
    return "# The command needs a point of each class.";
  }
  const options = ["--header", "--columns=1,2"];
  if (classes.length === 2) {
    options.push(`--positive=${quoteForShell(escapeFormula(classes[1]))}`);
  } else if (String(sortClasses(classes)) !== String(classes)) {
    options.push(`--classes=${quoteForShell(classes.map(escapeFormula).join(","))}`);
  }
  if (hasRandomStart) {
    options.push("--start=random");
  } else if (initialUnits.flat().some((weight) => weight.sign)) {
    options.push(`--start=${quoteForShell(initialUnits.join(";"))}`);
  }
  if (problem.rate.compare(ONE) !== 0) options.push(`--rate=${problem.rate}`);
  if (pick !== "cycle") options.push(`--pick=${pick}`);
  if (usesSeed) options.push(`--seed=${problem.seed}`);
  if (problem.ties !== "mistake") options.push(`--ties=${problem.ties}`);
  if (problem.theta.sign) options.push(`--theta=${problem.theta}`);
  if (!problem.learnBias) options.push("--no-learn-bias");
  if (maxPasses && PICKS_WITH_PASSES.includes(pick)) options.push(`--max-passes=${maxPasses}`);
  if (run.stopReason === "limit" || run.updateCount > 100_000) {
    options.push(`--max-updates=${run.updateLimit ?? problem.maxUpdates}`);
  }
  return `rosenblatt pla points.csv ${options.join(" ")}`;
}

/** Return the URL fragment of `problem`, without the `step` parameter. */
function formatUrlFragment(problem) {
  const parameters = new URLSearchParams([
    ...problem.inputNames.map((name) => ["name", name]),
    ["target", problem.target],
    ...problem.classes.map((name) => ["class", name]),
    ["points", problem.points.map(({ x, label }) => [...x, label]).join("_")],
    ["start", problem.initialUnits.join("_")],
    ...Object.keys(SETTING_PARSERS).map((name) => [name, problem[name] ?? ""]),
    ["hand", problem.manualRows],
  ]);
  return String(parameters).replaceAll("%2C", ",");
}

/** Parse the URLSearchParams of a fragment from `formatUrlFragment` into changes to a Problem. */
function parseUrlFragment(parameters) {
  const parseRecords = (name) => {
    const records = (parameters.get(name) ?? "").split("_").filter(Boolean);
    return records.map((record) => record.split(","));
  };
  const inputNames = parameters.getAll("name");
  const classes = parameters.getAll("class");
  const pointRecords = parseRecords("points");
  const unitRecords = parseRecords("start");
  checkProblemSize(pointRecords, classes);
  const isComplete =
    ["hand", ...Object.keys(SETTING_PARSERS)].every((name) => parameters.has(name)) &&
    [...pointRecords, ...unitRecords].every((record) => record.length === 3) &&
    inputNames.length === 2 &&
    unitRecords.length === getUnitCount(classes);
  checkInput(isComplete, "A part of it is missing.");
  return {
    inputNames,
    classes,
    target: parameters.get("target") ?? "",
    notes: [],
    points: pointRecords.map(([x1, x2, label]) => ({
      x: [x1, x2].map((text) => parseNumber(text, "An input")),
      label: parseInteger(label, "A class", 0, classes.length - 1),
    })),
    initialUnits: unitRecords.map((record) => record.map((text) => parseNumber(text, "A weight"))),
    ...Object.fromEntries(
      Object.entries(SETTING_PARSERS).map(([name, parse]) => [name, parse(parameters.get(name))]),
    ),
    manualRows: parseRecords("hand")
      .flat()
      .map((row) => parseInteger(row, "A row", 0, config.maxPointCount)),
  };
}
