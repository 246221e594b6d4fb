"""Laws of rounding.

They are layered. Magnitudes are in the order of their values; `locate` finds the two around a
value; `choose` takes the right one, at any width. The last laws put the layers together.
"""

from nncheck.proofs.law import symbolic
from nnspec.numbers.casts import cast, cast_value
from nnspec.numbers.formats import NAMED, Encoding, FloatFormat
from nnspec.numbers.rounding import Rounding, choose, locate
from nnspec.numbers.words import Finite, Infinity, Loose, decode, steps

FLOATS = {name: format for name, format in NAMED.items() if isinstance(format, FloatFormat)}
# CrossHair needs a few paths for each exponent, so a format costs as much as its range is wide.
BINADES = [
    (format, exponent)
    for name, format in FLOATS.items()
    if format.exponent_bits <= 5 or name == "float32"
    for exponent in range(1 << format.exponent_bits)
]
NARROW_BINADES = [case for case in BINADES if case[0].exponent_bits <= 5]
NARROW = "the named formats of up to 5 exponent bits"
ONE_OF_EACH = [
    (FLOATS[name],) for name in ("float16", "float8_e4m3fn", "float8_e4m3fnuz", "float4_e2m1fn")
]
ONE_OF_EACH_BOUND = "float16, e4m3fn, e4m3fnuz and e2m1: one format for each encoding"
MODES = [(mode,) for mode in Rounding]
INEXACT = (
    "cast.rounds-once",
    "cast.nearest-away",
    "cast.toward-zero",
    "cast.rounds-up",
    "cast.rounds-down",
)
# Every value of every format up to float64 is a whole number of these parts.
PARTS = 2**1074


@symbolic(*INEXACT, "cast.exact", each=MODES)
def rounding_takes_a_neighbour(
    twin: bool, mode: Rounding, below: int, excess: int, gap: int, negative: bool
) -> bool:
    """Every mode takes one of the two neighbours, and leaves an exact value alone."""
    if not 0 <= excess < gap:
        return True
    chosen = choose(below, excess, gap, mode, negative)
    return chosen == below or (chosen == below + 1 and excess > (1 if twin else 0))


@symbolic(*INEXACT[:2], each=MODES[:2])
def nearest_modes_take_the_nearer(
    twin: bool, mode: Rounding, below: int, excess: int, gap: int, negative: bool
) -> bool:
    """The error of a nearest mode is at most half the gap between the neighbours."""
    if not 0 <= excess < gap:
        return True
    error = abs((choose(below, excess, gap, mode, negative) - below) * gap - excess)
    return 2 * error < gap if twin else 2 * error <= gap


@symbolic("cast.ties-to-even")
def ties_go_to_even(twin: bool, below: int, half: int, negative: bool) -> bool:
    """Halfway between two neighbours, the default mode takes the even word."""
    mode = Rounding.NEAREST_AWAY if twin else Rounding.NEAREST_EVEN
    return half <= 0 or choose(below, half, 2 * half, mode, negative) % 2 == 0


@symbolic("cast.nearest-away")
def ties_go_away_from_zero(twin: bool, below: int, half: int, negative: bool) -> bool:
    """Halfway between two neighbours, nearest-away takes the larger magnitude."""
    mode = Rounding.NEAREST_EVEN if twin else Rounding.NEAREST_AWAY
    return half <= 0 or choose(below, half, 2 * half, mode, negative) == below + 1


@symbolic(*INEXACT[2:])
def directed_modes_keep_their_side(
    twin: bool, below: int, excess: int, gap: int, negative: bool
) -> bool:
    """Up never lowers a value, down never raises it, and toward-zero never enlarges it."""
    if not 0 <= excess < gap:
        return True

    def growth(mode: Rounding) -> int:
        return (choose(below, excess, gap, mode, negative) - below) * gap - excess

    sign = -1 if negative and not twin else 1
    up, down = sign * growth(Rounding.UP), sign * growth(Rounding.DOWN)
    return down <= 0 <= up and growth(Rounding.TOWARD_ZERO) <= 0


@symbolic(*INEXACT, each=MODES)
def rounding_is_monotonic(
    twin: bool,
    mode: Rounding,
    smaller: tuple[int, int, int],
    larger: tuple[int, int, int],
    negative: bool,
) -> bool:
    """Of two located values of one sign, the larger never rounds to the smaller magnitude."""
    (low, low_excess, low_gap), (high, high_excess, high_gap) = smaller, larger
    if not (0 <= low_excess < low_gap and 0 <= high_excess < high_gap):
        return True
    if not (low < high or (low == high and low_gap == high_gap and low_excess <= high_excess)):
        return True
    first, second = choose(*smaller, mode, negative), choose(*larger, mode, negative)
    return first < second if twin and low < high else first <= second


@symbolic(*INEXACT, each=MODES)
def rounding_repeats_every_two_words(
    twin: bool, mode: Rounding, below: int, excess: int, gap: int, negative: bool
) -> bool:
    """Two words further on, at the same place in the gap, the result is two words further on."""
    shift = 1 if twin else 2
    moved = choose(below + shift, excess, gap, mode, negative)
    return moved == choose(below, excess, gap, mode, negative) + shift


@symbolic("cast.exact", "cast.keeps-subnormals", each=BINADES, within=f"float32 and {NARROW}")
def magnitudes_are_in_value_order(
    twin: bool, format: FloatFormat, exponent: int, magnitude: int
) -> bool:
    """The next magnitude always stands for a larger value."""
    if magnitude // format.smallest_normal != exponent:
        return True
    gap = steps(magnitude + 1, format) - steps(magnitude, format)
    return gap == 1 if twin else gap >= 1


@symbolic(*INEXACT, each=NARROW_BINADES, within=f"{NARROW}; multiples of 2^-1074 in range")
def locate_finds_the_neighbours(twin: bool, format: FloatFormat, exponent: int, parts: int) -> bool:
    """A value lies between the magnitude it is located at and the next, at the stated distance."""
    first, past = (steps(e * format.smallest_normal, format) for e in (exponent, exponent + 1))
    if not first * PARTS <= parts << format.places < past * PARTS:
        return True
    below, excess, gap = locate(Finite(False, parts, PARTS), format)
    low, high = steps(below, format) * PARTS, steps(below + 1, format) * PARTS
    least = 1 if twin else 0
    return low + excess == parts << format.places and high - low == gap and least <= excess < gap


@symbolic(
    "cast.rounds-once",
    "cast.ties-to-even",
    "cast.underflow",
    each=[(FLOATS["float8_e4m3fn"],), (FLOATS["float4_e2m1fn"],)],
    within="e4m3fn and e2m1; multiples of 2^-1074",
)
def a_cast_gives_the_nearest_word(twin: bool, format: FloatFormat, word: int, parts: int) -> bool:
    """A word is the result for every value nearest to it, and for a tie if it is even."""
    if not 0 <= word <= format.largest:
        return True
    here, twice = steps(word, format), 2 * parts << format.places
    lower = (steps(word - 1, format) + here) * PARTS if word > 0 else 0
    upper = (here + steps(word + 1, format)) * PARTS
    margin = 0 if twin else word % 2
    if not lower + margin <= twice <= upper - margin:
        return True
    return cast_value(Finite(False, parts, PARTS), format)[0] == word


@symbolic(
    "cast.overflow-to-infinity",
    "cast.overflow-to-nan",
    "cast.overflow-to-largest",
    each=ONE_OF_EACH,
    within=f"{ONE_OF_EACH_BOUND}; multiples of 2^-1074 up to 16 times the largest value",
)
def overflow_is_judged_after_rounding(
    twin: bool, format: FloatFormat, parts: int, negative: bool
) -> bool:
    """Past the largest value, a cast gives that value up to halfway to the next, then overflows."""
    size, largest = parts << format.places, steps(format.largest, format) * PARTS
    if not largest <= size <= 16 * largest:
        return True
    word, _ = cast_value(Finite(negative, parts, PARTS), format)
    halfway = (largest + steps(format.largest + 1, format) * PARTS) // 2
    stays = size == largest if twin else size + format.largest % 2 <= halfway
    if stays or format.encoding is Encoding.FINITE:
        return word == format.largest + (format.sign_bit if negative else 0)
    if format.encoding is Encoding.IEEE:
        return isinstance(word, int) and decode(word, format) == Infinity(negative)
    return word is Loose.ANY_NAN


@symbolic(
    "cast.saturates",
    "cast.overflow-directed",
    each=[(format, mode) for (format,) in ONE_OF_EACH for mode in Rounding],
    within=f"{ONE_OF_EACH_BOUND}; multiples of 2^-1074 up to twice the largest value",
)
def saturation_stops_at_the_largest_value(
    twin: bool, format: FloatFormat, mode: Rounding, parts: int, negative: bool
) -> bool:
    """With saturation, or toward zero, whatever lies past the largest value becomes that value."""
    largest = steps(format.largest, format) * PARTS
    if not largest <= parts << format.places <= 2 * largest:
        return True
    saturate = not twin and mode is not Rounding.TOWARD_ZERO
    word, _ = cast_value(Finite(negative, parts, PARTS), format, mode, saturate)
    return word == format.largest + (format.sign_bit if negative else 0)


WIDENINGS = [
    (FLOATS["float16"], FLOATS["float32"], FLOATS["bfloat16"]),
    (FLOATS["float8_e4m3fn"], FLOATS["float16"], FLOATS["float8_e5m2"]),
]


@symbolic(
    "cast.exact",
    "cast.keeps-subnormals",
    "cast.signed-zero",
    each=WIDENINGS,
    within="float16 to float32, and e4m3fn to float16",
)
def widening_is_exact(
    twin: bool, source: FloatFormat, wider: FloatFormat, coarser: FloatFormat, word: int
) -> bool:
    """A cast to a wider format keeps the value, and the sign of zero."""
    if not 0 <= word < 2 * source.sign_bit or not isinstance(decode(word, source), Finite):
        return True
    target = coarser if twin else wider
    result, _ = cast(word, source, target)
    return isinstance(result, int) and decode(result, target) == decode(word, source)
