"""Run by `parameter_order` in a new process: writes the names of a model's parameters."""

import json
import sys
from pathlib import Path

from nncheck.models.importing import import_callable
from nncheck.models.parameter_order import parameter_names

if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(parameter_names(import_callable(sys.argv[1])())))
