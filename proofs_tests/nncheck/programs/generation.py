"""Drawing whole programs with Hypothesis, and listing the scenes."""

from collections.abc import Callable, Collection, Iterator
from itertools import product
from random import Random
from typing import get_args

from hypothesis import given, seed
from hypothesis import strategies as st

from nncheck.programs import scalar_phrases
from nncheck.programs.building import Abilities, Builder
from nncheck.programs.format import field_types
from nncheck.programs.phrases import aliases, calls, checkpoints, init, tensors, trees
from nncheck.programs.settings import hypothesis_settings
from nncheck.programs.tracing import Trace
from nnspec.machine.scenes import Scene
from nnspec.profiles import Profile

Phrase = Callable[[Builder], object]

BUILDING: tuple[Phrase, ...] = (
    *[trees.add_parameter, trees.add_buffer, trees.add_child] * 3,
    trees.add_chain,
    trees.add_tie,
    trees.add_gap,
)
# Each program draws on a few of these themes only, so that rare features meet often. A theme is
# named after the topics whose clauses it is there to reach.
THEMES: dict[str, tuple[Phrase, ...]] = {
    "route register": (trees.assign, trees.register, trees.read_or_delete),
    "walk": (*[trees.walk] * 5, trees.look_up, trees.look_up, trees.share_a_child),
    "state": (checkpoints.save, checkpoints.save, trees.assign),
    "load": (
        checkpoints.load,
        checkpoints.load,
        checkpoints.load_new_values,
        aliases.load_into_tie,
        checkpoints.load_a_near_fit,
        checkpoints.load_plain_dict,
    ),
    "load state": (checkpoints.load, checkpoints.load_new_values, *[calls.load_with_hooks] * 2),
    "load error": (
        aliases.load_into_tie,
        aliases.load_into_views,
        aliases.load_into_views,
        calls.load_while_the_tree_changes,
        checkpoints.load_own,
    ),
    "file": (checkpoints.through_file,),
    "to type": (tensors.convert,),
    "to device": (tensors.convert, tensors.touch_tensor),
    "tensor": (tensors.convert_tensor,),
    "mode repr": (*[tensors.change_mode] * 11, tensors.train_in_a_cycle),
    "grad tensor": (tensors.differentiate, checkpoints.between_steps, tensors.touch_tensor),
    "hook call": (calls.call,),
    "lazy": (calls.use_lazy,),
    "copy": (checkpoints.copy,),
    "init": (init.initialise, init.initialise, init.fill_at_an_edge),
    "cast": (scalar_phrases.cast, scalar_phrases.cast, scalar_phrases.cast_matrix),
    "encoding container": (
        scalar_phrases.encode_or_decode,
        scalar_phrases.read_json,
        scalar_phrases.read_stream,
    ),
}
MOST_STEPS = 32

# One draw decides one phrase. Hypothesis repeats draws within a list, and so repeats phrases.
DRAWS = st.lists(st.binary(min_size=11, max_size=11), min_size=8, max_size=20)


def programs(
    profile: Profile, backend: Abilities, key: str, count: int, topics: Collection[str] = ()
) -> list[Trace]:
    """The same key gives the same programs. With `topics`, each program has one of them."""
    drawn: list[list[bytes]] = []

    @seed(key)
    @hypothesis_settings(count)
    @given(DRAWS)
    def collect(draws: list[bytes]) -> None:
        drawn.append(draws)

    collect()
    wanted = [theme for theme in THEMES if set(theme.split()) & set(topics)] or list(THEMES)
    # Hypothesis also repeats much of one list in the next; the number keeps those programs apart.
    return [_build(profile, backend, f"{key} {n}".encode(), d, wanted) for n, d in enumerate(drawn)]


def _build(
    profile: Profile, backend: Abilities, salt: bytes, draws: list[bytes], wanted: list[str]
) -> Trace:
    dice = Random(salt)
    builder = Builder(profile, backend, dice)
    themes = [dice.choice(wanted), *dice.sample(list(THEMES), dice.choice((0, 1, 2, 2, 3)))]
    acting = [phrase for theme in themes for phrase in dice.choices(THEMES[theme], k=6)]
    if "init" in themes and backend.supports("storage-free"):
        builder.storage_free = dice.choice((0.5, 0.9))
    if backend.supports("simulated") and ("to device" in themes or builder.chance(0.1)):
        builder.elsewhere = "simulated"
    opening = dice.randrange(2, 7)
    if builder.chance(0.16):  # before other phrases take up the room for modules
        trees.add_chain(builder)
    for position, draw in enumerate(draws):
        if len(builder.ops) >= MOST_STEPS:
            break
        dice.seed(salt + draw + bytes([position] * (position < opening)))
        builder.pick(*(BUILDING if position < opening or builder.chance(0.15) else acting))(builder)
    return builder.trace()


def every_scene() -> Iterator[Scene]:
    for kind in Scene.__subclasses__():
        choices = (get_args(hint) or (False, True) for hint in field_types(kind).values())
        yield from (kind(*values) for values in product(*choices))
