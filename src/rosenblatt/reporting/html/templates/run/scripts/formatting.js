/** @file Formatting of numbers, counts and names. */

const formatSigned = (number) => String(number).replace(/^-/, "−");
const formatCount = (count) => count.toLocaleString("en");
const formatList = (items) => new Intl.ListFormat("en-GB").format(items);
const pluralize = (count, singular, plural = `${singular}s`) =>
  `${formatCount(count)} ${count === 1 ? singular : plural}`;

/** Format a Rational exactly if it fits in `maxLength` characters, else rounded and prefixed with ≈. */
function formatRational(value, maxLength = 17) {
  const exactText = String(value);
  if (exactText.length <= maxLength) return formatSigned(exactText);
  const [digits, power] = value.toScientific(7).split("e");
  const exponent = Number(power) + digits.replace("-", "").length - 1;
  if (exponent < -6 || exponent > 15) {
    const mantissa = Number(`${digits}e${power - exponent}`);
    return `≈${formatSigned(mantissa)}e${formatSigned(exponent)}`;
  }
  return `≈${formatSigned(Rational.parse(value.toScientific(Math.max(7, exponent + 2))))}`;
}

function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : text;
}

/** Truncate `names` to `maxLength` characters. If they share a long prefix, keep the differing text. */
function truncateNames(names, maxLength) {
  const truncatedNames = names.map((name) => truncateText(name, maxLength));
  return names.map((name, i) => {
    const collidingNames = names.filter(
      (other, j) => truncatedNames[j] === truncatedNames[i] && other !== name,
    );
    if (!collidingNames.length) return truncatedNames[i];
    const characters = [...name];
    const findMismatch = (other) =>
      [...characters, ""].findIndex((character, j) => character !== [...other][j]);
    const mismatchIndex = Math.max(...collidingNames.map(findMismatch));
    const wordStart = characters.lastIndexOf(" ", mismatchIndex - 1) + 1;
    const suffix = characters.slice(Math.max(wordStart, mismatchIndex - maxLength / 2)).join("");
    return truncateText(`…${suffix}`, maxLength);
  });
}
