"""How the harness uses Hypothesis: seeded, with no deadline, and leaving no files behind."""

import tempfile

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis.configuration import set_hypothesis_home_dir

_home = tempfile.TemporaryDirectory(prefix="nnspec-")
set_hypothesis_home_dir(_home.name)


def hypothesis_settings(examples: int, shrink: bool = False) -> settings:
    return settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,  # which Hypothesis turns on in CI, and which would ignore the seed
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
