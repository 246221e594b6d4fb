"""The scripts of docs/findings/classes.md, for the frameworks that the tests install."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[3] / "docs/findings/classes.md"
SCRIPT = re.compile(r"^```python fails\n(.*?)  # (\w+)\n```$", re.M | re.S)


@pytest.mark.external
@pytest.mark.parametrize("heading", ["PyTorch", "MLX", "Paddle", "Flax", "Equinox", "Keras"])
def test_each_script_on_a_frameworks_layers_ends_as_its_comment_says(errors_of, heading):
    sections = PAGE.read_text(encoding="utf-8").split("\n## ")
    (section,) = (text for text in sections if re.match(rf"{heading} \d", text))
    scripts, endings = zip(*SCRIPT.findall(section), strict=True)
    assert len(scripts) == section.count("\n### ")
    assert [error.partition(":")[0] for error in errors_of(heading, scripts)] == list(endings)
