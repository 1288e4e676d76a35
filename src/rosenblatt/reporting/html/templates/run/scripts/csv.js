/** @file CSV import and export of the points. */

const isMissingValue = (cell) => /^(|NA|N\/A|NaN|\?)$/i.test(cell);

/** Parse rows of two inputs and a label, with or without a header, into changes to a Problem. */
function parseCsv(text) {
  checkInput(
    !/[\0\ufffd]/.test(text),
    "This is not UTF-8 text. Save it as CSV UTF-8, or copy its cells and paste them.",
  );
  const lines = text.split(/\r\n?|\n/).filter((line) => line.trim());
  const delimiter = ["\t", ";", ",", " "].find(
    (candidate) => splitLine(lines[0] ?? "", candidate).length === 3,
  );
  checkInput(delimiter, "Give three columns: two inputs, then the label.");
  const rows = lines.map((line) => splitLine(line, delimiter)).filter((cells) => cells.some(Boolean));
  checkInput(rows.length, "There are no rows.");
  const normalizeNumber = (cell) => (delimiter === "," ? cell : normalizeDecimalComma(cell));
  const hasHeader = !rows[0].slice(0, 2).some((cell) => Rational.parse(normalizeNumber(cell)));
  const header = hasHeader ? rows.shift() : [];
  for (const cells of rows) {
    const excerpt = truncateText(cells.join(delimiter), 40);
    checkInput(cells.length === 3, `"${excerpt}" has ${pluralize(cells.length, "cell")}, not 3.`);
  }
  const completeRows = rows.filter((cells) => !cells.some(isMissingValue));

  const labels = canonicalizeLabels(completeRows.map((cells) => cells[2]));
  const classes = sortClasses([...new Set(labels)]);
  checkProblemSize(completeRows, classes);
  const inputNames = [header[0] || "x1", header[1] || "x2"];
  const target = header[2] || "y";
  checkInput(new Set([...inputNames, target]).size === 3, "Give each column a unique name.");
  const points = completeRows.map((cells, row) => ({
    x: inputNames.map((name, j) => parseNumber(normalizeNumber(cells[j]), `"${name}" in row ${row}`)),
    label: classes.indexOf(labels[row]),
  }));
  const excludedCount = rows.length - completeRows.length;
  const notes = excludedCount ? [`Excluded ${pluralize(excludedCount, "row")} with a missing value.`] : [];
  const initialUnits = Array(getUnitCount(classes)).fill([ZERO, ZERO, ZERO]);
  return { inputNames, target, classes, points, notes, initialUnits, rate: ONE };
}

function splitLine(line, delimiter) {
  const cellPattern = new RegExp(`(?:^|${delimiter}) *(?:"((?:[^"]|"")*)"|([^${delimiter}]*))`, "g");
  const text = delimiter === " " ? line.trim() : line.replace(RegExp(`^(?=${delimiter})`), '""');
  return [...text.matchAll(cellPattern)].map(([, quoted, unquoted]) =>
    (quoted?.replaceAll('""', '"') ?? unquoted).trim(),
  );
}

/** Map equivalent labels, such as 1 and 1.0 or "Yes" and "yes", to one variant. */
function canonicalizeLabels(cells) {
  const labelByKey = new Map();
  return cells.map((cell) => {
    const label = String(parseDecimal(cell) ?? cell);
    const key = label.toLowerCase();
    if (!labelByKey.has(key)) labelByKey.set(key, label);
    return labelByKey.get(key);
  });
}

/** Sort as the command does: numbers by value, − before +, and other text alphabetically, ignoring case. */
function sortClasses(classes) {
  const parseValue = (name) => parseDecimal(/^[+\-−]$/.test(name) ? `${name}1` : name);
  if (classes.every(parseValue)) return classes.toSorted((a, b) => parseValue(a).compare(parseValue(b)));
  return classes.toSorted((a, b) => (a.toLowerCase() < b.toLowerCase() ? -1 : 1));
}

/** Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula. */
const escapeFormula = (text) => (/^\s*[=+\-@]./s.test(text) && !parseDecimal(text) ? `'${text}` : text);

function formatCsv({ inputNames, target, classes, points }) {
  const formatCell = (text) =>
    /[",;\t\r\n]/.test(text) ? `"${escapeFormula(text).replaceAll('"', '""')}"` : escapeFormula(text);
  const header = [...inputNames, target || "y"].map(formatCell);
  const rows = points.map(({ x, label }) => [...x, formatCell(classes[label])]);
  return [header, ...rows].map((cells) => `${cells.join(",")}\n`).join("");
}
