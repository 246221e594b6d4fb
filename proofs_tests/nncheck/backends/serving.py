"""The far end of `--python`: an interpreter in the other environment, behind a pipe.

It is run by its path, and may import the standard library and numpy only.
"""

import base64
import json
import os
import runpy
import sys
from typing import Any


def _map_words(interpreter: Any, function: str, dtype: str, data: str) -> list[object]:
    import numpy as np

    words = np.frombuffer(base64.b64decode(data), dtype).copy()
    result = interpreter.map_words(function, words)
    return [result.dtype.str, result.shape, base64.b64encode(result.tobytes()).decode()]


def serve() -> None:
    # The pipes are ours alone: the framework prints to standard error, and reads nothing.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    code = runpy.run_path(os.path.join(os.path.dirname(__file__), "interpreter.py"))
    interpreter: Any = None
    for request in map(json.loads, requests):
        method, arguments = request["method"], request["arguments"]
        answer = {"id": request["id"], "value": None}
        try:
            if method == "start":
                interpreter = code["Interpreter"](*arguments)
            elif method == "map_words":
                answer["value"] = _map_words(interpreter, *arguments)
            else:
                answer["value"] = getattr(interpreter, method)(*arguments)
        except ModuleNotFoundError as error:
            answer["missing"] = error.name
        except Exception as error:
            answer["raised"] = f"{type(error).__name__}: {error}"
        print(json.dumps(answer, default=repr), file=answers, flush=True)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 10):  # noqa: UP036 (this is another Python than nnspec's)
        sys.exit("--python needs Python 3.10 or later")
    serve()
