/** @file Parsing and validation of user input. `subject` is the name of the value in error messages. */

/** Invalid input. Its message is shown to the user verbatim. */
class InputError extends Error {}

function checkInput(condition, message) {
  if (!condition) throw new InputError(message);
}

const parseDecimal = (text) => (text.includes("/") ? null : Rational.parse(text));

/** Replace a decimal comma with a point, unless it could be a thousands separator, as in 1,500. */
function normalizeDecimalComma(text) {
  return /^[+\-−]?[1-9]\d{0,2},\d{3}$/.test(text.trim()) ? text : text.replace(",", ".");
}

/** Parse a decimal that round-trips through a float, so that the command reads the same value. */
function parseNumber(text, subject) {
  const value = parseDecimal(text);
  checkInput(value, `${subject} must be a number, such as −1.5, not "${truncateText(text, 30)}".`);
  const float = Number(value.toScientific(40));
  checkInput(
    Math.abs(float) <= 1e100 && Rational.parse(float).compare(value) === 0,
    `${subject} has too many digits.`,
  );
  return value;
}

function parseInteger(text, subject, min, max) {
  const isValid = /^\d+$/.test(text.trim()) && Number(text) >= min && Number(text) <= max;
  checkInput(isValid, `${subject} must be an integer from ${min} to ${formatCount(max)}.`);
  return Number(text);
}

function parseChoice(text, subject, choices) {
  checkInput(choices.includes(text), `${subject} must be one of ${choices.join(", ")}.`);
  return text;
}

/** The parser of each setting. Its key is also a Problem property, an element id and a URL parameter. */
const SETTING_PARSERS = {
  rate(text) {
    const rate = parseNumber(text, "The rate");
    checkInput(
      rate.toNumber() >= 1e-30 && rate.toNumber() <= 1e30,
      "The rate must be above 0, from 1e-30 to 1e30.",
    );
    return rate;
  },
  theta(text) {
    const theta = parseNumber(text, "The dead zone");
    checkInput(theta.sign >= 0, "The dead zone must be 0 or more.");
    return theta;
  },
  pick: (text) => parseChoice(text, "The pick", Object.keys(ROW_SELECTORS)),
  ties: (text) => parseChoice(text, "The tie rule", ["mistake", "step", "negative"]),
  learnBias: (text) => parseChoice(text, "learnBias", ["true", "false"]) === "true",
  seed: (text) => parseInteger(text, "The seed", 0, 2 ** 32 - 1),
  maxUpdates: (text) => parseInteger(text, "The limit on updates", 0, 100_000),
  maxPasses: (text) => (text.trim() ? parseInteger(text, "The limit on passes", 1, 100_000) : null),
};

const getUnitCount = (classes) => (classes.length > 2 ? classes.length : 1);

function checkProblemSize(points, classes) {
  const { maxPointCount, maxClassCount } = config;
  checkInput(
    points.length <= maxPointCount,
    `The page takes up to ${maxPointCount} points. For more, use rosenblatt pla.`,
  );
  checkInput(classes.length >= 2, "The labels must be of two classes or more.");
  checkInput(
    classes.length <= maxClassCount,
    `The page takes up to ${maxClassCount} classes, and there are ${classes.length}.`,
  );
}
