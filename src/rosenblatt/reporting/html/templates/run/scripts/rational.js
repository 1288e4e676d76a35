/** @file Exact rational arithmetic, in which ten steps of 0.1 equal 1. */

class Rational {
  constructor(numerator, denominator = 1n) {
    this.numerator = numerator;
    this.denominator = denominator;
  }

  /** Parse a decimal such as −1.5 or 2e-3, or a fraction such as 1/3. Return null for other text. */
  static parse(text) {
    const normalizedText = String(text).trim().replaceAll("−", "-");
    const fractionMatch = /^([+-]?\d+)\/([1-9]\d*)$/.exec(normalizedText);
    if (fractionMatch) return new Rational(BigInt(fractionMatch[1]), BigInt(fractionMatch[2]));
    const decimalMatch = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,3}))?$/i.exec(normalizedText);
    if (!decimalMatch) return null;
    const [, sign, integerDigits, fractionDigits, exponent = 0] = decimalMatch;
    const mantissa = BigInt(sign + integerDigits + fractionDigits);
    const power = BigInt(exponent - fractionDigits.length);
    return power < 0n ? new Rational(mantissa, 10n ** -power) : new Rational(mantissa * 10n ** power);
  }

  add(other) {
    if (this.denominator === other.denominator) {
      return new Rational(this.numerator + other.numerator, this.denominator);
    }
    const denominator =
      (this.denominator / computeGcd(this.denominator, other.denominator)) * other.denominator;
    const numerator =
      this.numerator * (denominator / this.denominator) + other.numerator * (denominator / other.denominator);
    return new Rational(numerator, denominator);
  }

  subtract(other) {
    return this.add(other.negate());
  }

  multiply(other) {
    return new Rational(this.numerator * other.numerator, this.denominator * other.denominator);
  }

  negate() {
    return new Rational(-this.numerator, this.denominator);
  }

  abs() {
    return this.numerator < 0n ? this.negate() : this;
  }

  get sign() {
    return Math.sign(Number(this.numerator));
  }

  compare(other) {
    return this.subtract(other).sign;
  }

  /** Format with `digitCount` significant digits, as in 125e-2, even outside the range of a float. */
  toScientific(digitCount) {
    const magnitude = this.abs().numerator;
    const shift = digitCount + 2 + String(this.denominator).length - String(magnitude).length;
    const scale = 10n ** BigInt(Math.abs(shift));
    const quotient =
      shift < 0 ? magnitude / (this.denominator * scale) : (magnitude * scale) / this.denominator;
    const excessDigitCount = Math.max(String(quotient).length - digitCount, 0);
    const divisor = 10n ** BigInt(excessDigitCount);
    const mantissa = (quotient + divisor / 2n) / divisor;
    return `${this.sign < 0 ? "-" : ""}${mantissa}e${excessDigitCount - shift}`;
  }

  toNumber() {
    const quotient = Number(this.numerator) / Number(this.denominator);
    const isInRange = this.numerator === 0n || (quotient !== 0 && Number.isFinite(quotient));
    return isInRange ? quotient : Number(this.toScientific(17));
  }

  /** Format exactly: as a decimal if it terminates, else as a fraction. */
  toString() {
    const sign = this.sign < 0 ? "-" : "";
    const divisor = computeGcd(this.abs().numerator, this.denominator);
    const magnitude = this.abs().numerator / divisor;
    const denominator = this.denominator / divisor;
    const decimalCount = denominator.toString(2).length; // At least the multiplicity of its factors 2 and 5.
    const scale = 10n ** BigInt(decimalCount);
    if (scale % denominator) return `${sign}${magnitude}/${denominator}`;
    const digits = String((magnitude * scale) / denominator).padStart(decimalCount + 1, "0");
    return sign + `${digits.slice(0, -decimalCount)}.${digits.slice(-decimalCount)}`.replace(/\.?0*$/, "");
  }
}

function computeGcd(a, b) {
  while (b) [a, b] = [b, a % b];
  return a;
}

const ZERO = new Rational(0n);
const ONE = new Rational(1n);
