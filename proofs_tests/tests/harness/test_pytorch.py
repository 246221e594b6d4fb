"""The check on real PyTorch."""

import ast
import json
import subprocess
import sys
from pathlib import Path

KNOWN = Path(__file__).parents[2] / "known" / "torch.json"

# Runs each script in a child of one process that has imported PyTorch, and prints the script's line
# at which it failed, or 0.
RUN_SCRIPTS = """
import json, os, sys, traceback, torch
for script in json.load(sys.stdin):
    if not (child := os.fork()):
        try:
            exec(compile(script, "repro", "exec"), vars(sys.modules["__main__"]))
            print(0, flush=True)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            print(next(f.lineno for f in frames if f.filename == "repro"), flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


def test_pytorch_has_exactly_its_known_faults_and_each_script_shows_one(check):
    ran, clauses = check(f"torch --known {KNOWN}")
    assert ran.status == 0, ran.out
    assert "torch 2.13" in ran.out

    def found_by(id):
        return {part for finding in clauses[id]["findings"] for part in finding["found_by"]}

    for id in (
        "load.uses-every-key",
        "load.keeps-ties",
        "to.keeps-ties",
        "route.dotted-name",
        "hook.removed-during-call",
    ):
        assert {"witness", "generated"} <= found_by(id), id
    assert {"witness", "boundary", "generated"} <= found_by("cast.rounds-once")
    pairs = {finding["where"] for finding in clauses["cast.rounds-once"]["findings"]}
    assert {"float64 -> float16", "float64 -> bfloat16", "int64 -> bfloat16"} <= pairs
    for id in ("hook.forward", "hook.backward", "grad.accumulates", "lazy.same-objects"):
        assert (clauses[id]["verdict"], clauses[id]["generated"] > 0) == ("pass", True)

    scripts = [f["repro"] for clause in clauses.values() for f in clause.get("findings", ())]
    command = [sys.executable, "-c", RUN_SCRIPTS]
    lines = subprocess.run(command, input=json.dumps(scripts), capture_output=True, text=True)
    for script, line in zip(scripts, lines.stdout.split(), strict=True):
        assert int(line) >= ast.parse(script).body[-1].lineno, script
        imported = {
            word.split()[1] for word in script.splitlines() if word.startswith(("import ", "from "))
        }
        assert imported - sys.stdlib_module_names <= {"torch", "numpy"}
