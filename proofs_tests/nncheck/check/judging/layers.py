"""A framework's own layers. `check-model`'s programs judge each, and its findings go on from here
as divergences of one case."""

import json
from typing import Any

from nncheck.backends.aspects import Aspect
from nncheck.backends.base import Backend, Broken, Report
from nncheck.backends.driver import DriverBackend
from nncheck.check.judging.differences import Difference, Divergence
from nncheck.drivers.runner.execution import Runner
from nncheck.drivers.runner.loading import Driver
from nncheck.programs.checks import RunCase
from nnspec.clauses import Clause


def _driver_of(backend: Backend) -> Driver | None:
    runner = backend.runner if isinstance(backend, DriverBackend) else None
    is_able = isinstance(runner, Runner) and {"layers", "new_base_module"} <= {*runner.functions}
    return runner.driver if isinstance(runner, Runner) and is_able else None


def layer_names(backend: Backend) -> list[str]:
    driver = _driver_of(backend)
    return list(driver.functions["layers"]()) if driver else []


def layer_report(backend: Backend, op: RunCase) -> Report:
    """Without a name, the operation is about the first layer."""
    from nncheck.models.layers import examine_layer

    if not (driver := _driver_of(backend)):
        return backend.perform(op, ())
    given, names = json.loads(op.arguments), layer_names(backend)
    if (name := given["layer"] or next(iter(names), "")) not in names:
        return {"error": None, "lacks": f"the layer {name[:80]} in its layers()"}
    try:
        findings, observed = examine_layer(driver, name, given["seed"])
    except LookupError as reason:
        raise Broken(str(reason)) from None
    error = "AssertionError" if findings else None
    return {"error": error, "statement": observed, "layer": name, "findings": findings}


def layer_divergences(op: RunCase, clause: Clause, report: Report) -> list[Divergence]:
    """Layers that share a fault share its code, so that a report tells it once."""
    source = report["layer"]
    layer = source if len(source) <= 60 else f"{source.partition('(')[0]}(...)"

    def divergence(one: Any) -> Divergence:
        error = one.code.removeprefix("raises-") if one.code.startswith("raises-") else ""
        got = f"{error or 'AssertionError'}: {one.path or 'the layer'}: {one.problem}"
        # A case's script is written from its source. This one has been run already.
        difference = Difference(Aspect.OUTCOME, "case", "case", one.script, got, (), layer)
        code = f"case-{one.check} {one.code} {one.path.rpartition('.')[2]}".strip()
        wrong = f"breaks `{one.check}`" + f" at {one.path}" * bool(one.path)
        return Divergence((op,), clause, (clause,), code, wrong, frozenset(), False, "", difference)

    return list({found.code: found for found in map(divergence, report["findings"])}.values())
