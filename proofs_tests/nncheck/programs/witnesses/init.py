"""The witnesses for `init_weights`."""

from dataclasses import replace

from nncheck.programs.format import Program
from nncheck.programs.generators.init import float64
from nncheck.programs.witnesses.inputs import (
    CHILD,
    FAKE,
    HALF,
    NORMAL,
    SECOND,
    WEIGHT,
    buffer,
    constant,
    init,
    loading,
)
from nnspec.machine.operations import (
    Copy,
    DelAttr,
    InitSpec,
    InitWeights,
    Load,
    SetAttr,
    SetEntry,
    StateDict,
    To,
    View,
    Write,
)

WITNESSES: dict[str, Program] = {
    "init.fills-storage-free": (FAKE, CHILD, buffer("a", "f1", "m1"), init(base=InitSpec("ones"))),
    "init.constant-is-cast": (
        buffer("a", "f1"),
        buffer("b", "f2"),
        init(base=constant(1 + 2**-11 + 2**-30)),
    ),
    "init.normal": (SetAttr("m0", "a", "f3"), init(base=NORMAL)),
    "init.normal-complex": (buffer("b", "f5"), init(base=NORMAL)),
    "init.defaults": (
        *(FAKE, SetAttr("m0", "b", "f3"), buffer("c", "f1")),
        init(
            ("b", InitSpec("normal", bare=True)),
            ("c", InitSpec("constant", bare=True)),
            base=InitSpec(bare=True),
        ),
    ),
    "init.draw-by-seed-and-name": (
        *(SetAttr("m0", "b", "f4"), SetAttr("m0", "a", "f3"), Copy("m0", "x0"), init(base=NORMAL)),
        *(DelAttr("x0", "b"), InitWeights("x0", NORMAL)),
        InitWeights("x0", replace(NORMAL, reinit_materialized=True), seed=1),
    ),
    "init.normal-zeroes-integers": (buffer("a", "f2"), init(base=NORMAL)),
    "init.exact-key": (
        SetAttr("m0", "c_a", "f0"),
        CHILD,
        SetAttr("m1", "a", "f6"),
        init(("c.a", constant(2))),
    ),
    "init.pattern-key": (
        FAKE,
        SetAttr("m0", "ab", "f6"),
        init(("[a]", constant(2)), ("x.*", NORMAL)),
    ),
    "init.first-row-wins": (FAKE, init((".*", constant(2)), ("a", constant(3)))),
    "init.rows-are-flat": (
        FAKE,
        SECOND,
        init((".*", InitSpec("ones", 0, 0, True, (("(", NORMAL),)))),
    ),
    "init.tied-slot": (
        FAKE,
        SetAttr("m0", "b", "f0"),
        init(("b", constant(2)), ("a", constant(3))),
    ),
    "init.spares-materialized": (WEIGHT, init()),
    "init.refills-in-place": (WEIGHT, View("p0", "x0"), init(base=InitSpec("ones", 0, 0, True))),
    "init.bad-key": (FAKE, init(("(?=a)a", InitSpec()))),
    "init.unmatched-name": (FAKE, init(("a.typo", InitSpec()))),
    "init.negative-deviation": (FAKE, init(base=InitSpec("normal", 0, float64(-1)))),
    "init.normal-row-on-integer": (FAKE, buffer("b", "f2"), init(("b", NORMAL))),
    "init.constant-out-of-range": (FAKE, buffer("b", "f2"), init(base=constant(128))),
    "init.no-values-before-fill": (
        *(Write("t3", "f1"), SECOND, WEIGHT, SetAttr("m1", "a", "f0"), StateDict("m1", "c0")),
        *(SetEntry("c0", "b", "t0"), Load("m0", "c0")),
    ),
    "init.load-binds": (FAKE, *loading(a="t3")),
    "init.casts-without-storage": (FAKE, HALF, To("m0", "float32")),
    "init.whole-constant": (
        *(FAKE, buffer("b", "f7")),
        init(base=InitSpec("constant", whole=2**60 + 2**36 + 1)),
        *(SetAttr("m0", "a", "f6"), init(base=InitSpec("constant", whole=2**64 + 2**40 + 1))),
        *(buffer("c", "f1"), init(base=InitSpec("constant", whole=2**64))),
    ),
    "init.without-seed": (
        *(SetAttr("m0", "a", "f3"), init(base=NORMAL, seed=None)),
        init(base=replace(NORMAL, reinit_materialized=True), seed=None),
    ),
}
