"""Laws of `init_weights`. The matcher's answers are symbolic, so they hold for any patterns."""

from dataclasses import replace

from nncheck.proofs.law import symbolic
from nncheck.proofs.laws.moving import WHOLE
from nncheck.proofs.states import LOOSE, ROOT, TIED, placing, run, ties, with_words, words_at
from nnspec.machine.heap import State
from nnspec.machine.operations import InitSpec, InitWeights, NewTensor, SetAttr
from nnspec.module.init import INFINITY, MINUS_ZERO, is_filled, selector
from nnspec.profiles import REFERENCE
from nnspec.stepping import step

Answers = tuple[bool, bool]
FLOAT64_WORDS = (0x3FF << 52, 0x400 << 52, 0x401 << 52)  # 1, 2, 4


def _unfilled(dtype: str, *names: str) -> State:
    """One storage-free buffer, under each of the names."""
    slots = (op for name in names for op in placing(ROOT, name, "buffer unfilled"))
    return run(LOOSE, NewTensor("unfilled", dtype, (1,), None), *slots)


TWO_NAMES = _unfilled("int8", "a", "b")
ALONE = _unfilled("float32", "b")
IN_COMPANY = run(
    _unfilled("float32"),
    NewTensor("earlier", "float16", (2,), None, parameter=True),
    SetAttr(ROOT, "a", "earlier"),
    *placing(ROOT, "b", "buffer unfilled"),
)


@symbolic(
    "init.first-row-wins",
    "init.tied-slot",
    "init.pattern-key",
    "init.fills-storage-free",
    within="three rows and a slot with two names, with any matches between them",
)
def the_first_matching_row_wins(twin: bool, answers: tuple[Answers, Answers, Answers]) -> bool:
    """A slot is filled by the first row that matches any of its names, else by the base kind."""
    keys = ("(0)", "(1)", "(2)")
    rows = tuple((k, InitSpec("constant", w)) for k, w in zip(keys, FLOAT64_WORDS, strict=True))

    def matcher(key: str, name: str) -> bool:
        return name != "" and bool(answers[keys.index(key)][name == "b"])

    after = step(REFERENCE, TWO_NAMES, InitWeights(ROOT, InitSpec(overrides=rows)), matcher).state
    values = [1 << row for row, (on_a, on_b) in enumerate(answers) if on_a or on_b]
    wanted = values[-1 if twin else 0] if values else 0
    return words_at(after, "a") == (wanted,) and ties(after) == [0, 0]


@symbolic("init.exact-key", within="keys and names of up to 3 characters, with any matcher")
def an_exact_key_is_never_a_pattern(twin: bool, key: str, name: str, answer: bool | None) -> bool:
    """A key that is a slot's name picks that slot and no other, whatever it would match."""
    if max(len(key), len(name)) > 3:
        return True
    picks = selector(key, [name, key], lambda key, name: answer)
    return picks is not None and picks(key) and picks(name) == (name == key or (twin and answer))


@symbolic("init.spares-materialized", "init.refills-in-place")
def only_reinit_touches_materialized_slots(twin: bool, has_storage: bool, reinit: bool) -> bool:
    """A slot is left out exactly when it has storage and `reinit_materialized` is off."""
    left_out = has_storage and (twin or not reinit)
    return is_filled(has_storage, InitSpec(reinit_materialized=reinit)) != left_out


def _is_finite(word: int) -> bool:
    return 0 <= word < 2**64 and word % MINUS_ZERO < INFINITY


@symbolic(
    "init.spares-materialized",
    each=[(InitSpec(kind),) for kind in ("zeros", "ones", "constant", "normal")],
    within="one tree with a tie, with any words and any seed",
)
def init_leaves_a_materialized_tree_alone(
    twin: bool, spec: InitSpec, weight: int, count: int, seed: int
) -> bool:
    """By default, initialising a tree whose slots all have storage changes nothing."""
    before = with_words(TIED, weight=weight, count=count)
    return run(before, InitWeights(ROOT, replace(spec, reinit_materialized=twin), seed)) == before


@symbolic(
    "init.normal-zeroes-integers",
    "init.normal-row-on-integer",
    each=[(_unfilled(dtype, "a"),) for dtype in WHOLE],
    within="one slot of each integer or bool dtype, with any mean, deviation and seed",
)
def normal_never_draws_for_an_integer_slot(
    twin: bool, before: State, mean: int, deviation: int, seed: int
) -> bool:
    """A Normal base kind gives an integer slot zeros; a Normal row raises and fills nothing."""
    if not (_is_finite(mean) and 0 <= deviation < INFINITY):
        return True
    normal = InitSpec("normal", mean, deviation)
    by_row = InitWeights(ROOT, InitSpec(overrides=(("a", normal),)), seed)
    after, [outcome], *_ = step(REFERENCE, before, by_row, lambda key, name: False)
    if bool(outcome.raises) == twin or after != before:
        return False
    return words_at(run(before, InitWeights(ROOT, normal, seed)), "a") == (0,)


@symbolic("init.negative-deviation", within="one slot, with any finite mean and deviation")
def a_negative_deviation_fills_nothing(twin: bool, mean: int, deviation: int) -> bool:
    """Normal raises, and fills nothing, exactly when its deviation is below zero; -0 is not."""
    if not (_is_finite(mean) and _is_finite(deviation)):
        return True
    call = InitWeights(ROOT, InitSpec("normal", mean, deviation))
    after, [outcome], *_ = step(REFERENCE, ALONE, call)
    negative = deviation >= MINUS_ZERO and (twin or deviation % MINUS_ZERO != 0)
    return bool(outcome.raises) == negative == (after == ALONE)


@symbolic("init.draw-by-seed-and-name", "init.normal", within="two trees, with any two seeds")
def a_draw_depends_on_seed_and_name(twin: bool, seed: int, other_seed: int) -> bool:
    """A slot gets the same draw beside other slots as alone, exactly when the seed is the same."""
    normal = InitSpec("normal", 0, FLOAT64_WORDS[0])
    alone = words_at(run(ALONE, InitWeights(ROOT, normal, seed)), "b")
    in_company = words_at(run(IN_COMPANY, InitWeights(ROOT, normal, other_seed)), "b")
    return (alone == in_company) == (twin or seed == other_seed)
