"""Drawing whole programs with Hypothesis."""

from collections.abc import Collection
from random import Random

from hypothesis import given, seed
from hypothesis import strategies as st

from nncheck.programs import phrases, scalar_phrases
from nncheck.programs.building import Abilities, Builder
from nncheck.programs.phrases import Phrase
from nncheck.programs.settings import hypothesis_settings
from nncheck.programs.tracing import Trace
from nnspec.profiles import Profile

BUILDING: tuple[Phrase, ...] = (
    *[phrases.add_parameter, phrases.add_buffer, phrases.add_child] * 3,
    phrases.add_chain,
)
# Each program draws on a few of these themes only, so that rare features meet often. A theme is
# named after the topics whose clauses it is there to reach.
THEMES: dict[str, tuple[Phrase, ...]] = {
    "route register": (phrases.assign, phrases.register, phrases.read_or_delete),
    "walk": (phrases.walk, phrases.walk, phrases.look_up),
    "state": (phrases.save, phrases.save, phrases.assign),
    "load": (phrases.load, phrases.load, phrases.load_plain_dict),
    "load state": (phrases.load, phrases.load_with_hooks),
    "file": (phrases.through_file,),
    "to type": (phrases.convert,),
    "to device": (phrases.convert, phrases.touch_tensor),
    "mode repr": (phrases.change_mode,),
    "grad tensor": (phrases.differentiate, phrases.differentiate, phrases.touch_tensor),
    "hook call": (phrases.call,),
    "lazy": (phrases.use_lazy,),
    "copy": (phrases.copy,),
    "init": (phrases.initialise,),
    "cast": (scalar_phrases.cast,),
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
    opening = dice.randrange(2, 7)
    for position, draw in enumerate(draws):
        if len(builder.ops) >= MOST_STEPS:
            break
        dice.seed(salt + draw + bytes([position] * (position < opening)))
        builder.pick(*(BUILDING if position < opening or builder.chance(0.15) else acting))(builder)
    return builder.trace()
