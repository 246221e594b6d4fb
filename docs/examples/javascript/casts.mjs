// Casts on bit patterns. A float's magnitudes are in the order of their words, so rounding is a
// binary search for the two neighbours: slow, and hard to get wrong.

const POINT = 1100n; // a magnitude is a BigInt count of 2^-1100, which is finer than any float64

function float(exponent, fraction, bias, encoding) {
  const [E, F] = [BigInt(exponent), BigInt(fraction)];
  const sign = 1n << (E + F);
  const reserved = { ieee: 1n << F, "finite-max-nan": 1n }[encoding] ?? 0n;
  const largest = sign - 1n - reserved;
  const nan = encoding === "finite-unsigned-zero" ? sign : sign - 1n;
  return { E, F, bias: BigInt(bias), encoding, sign, largest, nan, width: E + F + 1n };
}

export const FORMATS = {
  float64: float(11, 52, 1023, "ieee"),
  float32: float(8, 23, 127, "ieee"),
  float16: float(5, 10, 15, "ieee"),
  bfloat16: float(8, 7, 127, "ieee"),
  float8_e5m2: float(5, 2, 15, "ieee"),
  float8_e4m3fn: float(4, 3, 7, "finite-max-nan"),
  float8_e4m3fnuz: float(4, 3, 8, "finite-unsigned-zero"),
  float4_e2m1fn: float(2, 1, 1, "finite"),
  int64: { width: 64n, signed: true },
  int32: { width: 32n, signed: true },
  int8: { width: 8n, signed: true },
  uint8: { width: 8n, signed: false },
  bool: { width: 1n, signed: false },
};

function size(format, word) {
  const exponent = word >> format.F;
  const significand = exponent ? word - ((exponent - 1n) << format.F) : word;
  return significand << ((exponent || 1n) - format.bias - format.F + POINT);
}

// { negative, size }, where size is a BigInt, Infinity or NaN.
export function read(format, word) {
  if (!format.encoding) {
    const number = format.signed ? BigInt.asIntN(Number(format.width), word) : word;
    return { negative: number < 0n, size: (number < 0n ? -number : number) << POINT };
  }
  const [negative, rest] = [word >= format.sign, word % format.sign];
  if (format.encoding === "finite-unsigned-zero" && word === format.sign) return { negative, size: NaN };
  if (rest <= format.largest) return { negative, size: size(format, rest) };
  return { negative, size: format.encoding === "ieee" && rest === format.largest + 1n ? Infinity : NaN };
}

function toFloat(format, value, rounding, saturate) {
  if (Number.isNaN(value.size)) return format.nan;
  const inward = ["toward-zero", value.negative ? "up" : "down"].includes(rounding);
  let [low, high] = [0n, format.largest + 1n]; // size(low) <= value, and high stands for overflow
  while (high - low > 1n) {
    const middle = (low + high) / 2n;
    if (size(format, middle) <= value.size) low = middle;
    else high = middle;
  }
  let word = high;
  if (value.size !== Infinity) {
    const [under, over] = [value.size - size(format, low), size(format, high) - value.size];
    const nearer = under < over || (under === over && rounding === "nearest-even" && low % 2n === 0n);
    if (under === 0n || inward || (rounding.startsWith("nearest") && nearer)) word = low;
  }
  if (word > format.largest) {
    if (saturate || format.encoding === "finite") word = format.largest;
    else if (format.encoding !== "ieee") return format.nan;
  }
  const hasSign = value.negative && (word > 0n || format.encoding !== "finite-unsigned-zero");
  return hasSign ? word + format.sign : word;
}

export function cast(word, { source, target, rounding = "nearest-even", saturate = false }) {
  if (source === target) return word;
  const [value, format] = [read(FORMATS[source], word), FORMATS[target]];
  if (format.encoding) return toFloat(format, value, rounding, saturate);
  if (target === "bool") return value.size === 0n ? 0n : 1n;
  const whole = typeof value.size === "bigint" ? value.size >> POINT : 0n;
  return BigInt.asUintN(Number(format.width), value.negative ? -whole : whole);
}
