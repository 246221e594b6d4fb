import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def bricks(tmp_path):
    """The framework and the driver of docs/drivers.md, in the scratch folder."""
    page = (ROOT / "docs/drivers.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^cat > (bricks\w*\.py) <<'END'\n(.*?)^END$", page, re.M | re.S):
        (tmp_path / name).write_text(text)
    return "bricks_driver.py"


@pytest.fixture(scope="session")
def javascript():
    return f"node '{ROOT}/docs/examples/javascript/backend.mjs'"
