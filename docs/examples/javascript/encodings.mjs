// TorchLean's scalar encodings. A refusal is a RangeError.

import { FORMATS, read } from "./casts.mjs";

const NATIVE = {
  float64: { tag: "torchlean_state_bits_v1", nan: 0x7ff8000000000000n },
  float32: { tag: "torchlean_state_float32_bits_v1", nan: 0x7fc00000n },
};
const BINARY =
  /^torchlean_state_binary_([1-9]\d*)_[1-9]\d*_([1-9]\d*)_(ieee|finite|finite-max-nan|finite-unsigned-zero)_v1$/;

export function tag({ format, native, complex }) {
  const { E, F, bias, encoding } = FORMATS[format];
  const real = native ? NATIVE[format].tag : `torchlean_state_binary_${E}_${F}_${bias}_${encoding}_v1`;
  return complex ? `torchlean_state_complex_v1(${real})` : real;
}

export function isTag(text) {
  const inner = /^torchlean_state_complex_v1\((.*)\)$/.exec(text);
  if (inner) return isTag(inner[1]);
  const [, E, bias, encoding] = BINARY.exec(text) ?? [];
  if (E) return E >= 2 && bias <= 2 ** E - (encoding === "ieee" ? 2 : 1);
  return Object.values(NATIVE).some((native) => native.tag === text);
}

// JSON.parse would round a 64-bit word, so each number is kept as its text.
export function parse(json) {
  const token = /"(?:\\.|[^"\\])*"|-?\d[\d.eE+-]*/g;
  return JSON.parse(json.replace(token, (text) => (text[0] === '"' ? '""' : `{"number":"${text}"}`)));
}

export function checkedWord(width, payload) {
  const parts = /^(-?\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/.exec(payload?.number ?? "");
  if (!parts) throw new RangeError("not a number");
  const [, whole, fraction = "", exponent = "0"] = parts;
  const zeros = Number(exponent) - fraction.length;
  if (zeros < 0) throw new RangeError("not written as a natural number");
  // Past `width` zeros, every number but 0 is too large anyway.
  const word = BigInt(whole + fraction) * 10n ** BigInt(Math.min(zeros, Number(width)));
  if (word < 0n || word >> BigInt(width)) throw new RangeError("out of range");
  return word;
}

function stored({ format, native }, word) {
  return native && Number.isNaN(read(FORMATS[format], word).size) ? NATIVE[format].nan : word;
}

export function encode(scalar, words) {
  const written = words.map((word) => stored(scalar, word));
  return scalar.complex ? written : written[0];
}

export function decode(scalar, payload) {
  if (scalar.complex) {
    if (!Array.isArray(payload) || payload.length !== 2) throw new RangeError("not a pair");
    return payload.map((part) => decode({ ...scalar, complex: false }, part));
  }
  const word = checkedWord(FORMATS[scalar.format].width, payload);
  if (stored(scalar, word) !== word) throw new RangeError("not the canonical NaN");
  return word;
}
