"""The near end of `--python`: the interpreter's methods, run by another Python."""

import base64
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nncheck.backends.child import Child

if TYPE_CHECKING:
    import numpy as np

# Run as a script, its folder would come first on the path, and our `mlx.py` would hide MLX.
_RUN = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


class RemoteInterpreter:
    def __init__(self, python: str, prelude: str) -> None:
        self.child = Child([python, "-c", _RUN, str(Path(__file__).with_name("serving.py"))])
        self._call("start", prelude)
        self.is_new_program = False

    def _call(self, method: str, *arguments: object) -> Any:
        answer = self.child.ask(method=method, arguments=arguments)
        if "missing" in answer:
            raise ModuleNotFoundError(name=answer["missing"])
        if "raised" in answer:
            raise RuntimeError(answer["raised"])
        return answer["value"]

    def watch(self, views: Mapping[str, str]) -> None:
        self._call("watch", views)

    def evaluate(self, source: str) -> Any:
        """A value that JSON cannot hold comes back as its `repr`."""
        return self._call("evaluate", source)

    def exists(self, source: str) -> bool:
        return bool(self._call("exists", source))

    def begin(self) -> None:
        """Sent with the first operation, because a hang is noticed only during one."""
        self.is_new_program = True

    def run(
        self, source: str, into: str | None, is_hook: bool, attributes: Collection[str]
    ) -> dict[str, Any]:
        if self.is_new_program:
            self._call("begin")
            self.is_new_program = False
        report: dict[str, Any] = self._call("run", source, into, is_hook, list(attributes))
        return report | {"objects": {int(id): facts for id, facts in report["objects"].items()}}

    def map_words(self, function: str, words: "np.ndarray") -> "np.ndarray":
        import numpy as np

        data = base64.b64encode(words.tobytes()).decode()
        dtype, shape, data = self._call("map_words", function, words.dtype.str, data)
        return np.frombuffer(base64.b64decode(data), dtype).reshape(shape)
