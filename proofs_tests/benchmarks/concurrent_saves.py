"""Two processes that save into one folder, and one that loads while another saves.

`python concurrent_saves.py TRIALS [SEED]` prints the outcomes as JSON. Each save fills its tensors
and its extra state with a number of its own, so a mixture holds two numbers.
"""

import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import nnimpl
from nnimpl.files import CheckpointError

TENSORS, VALUES = 24, 500
# Mostly one layout, since only saves that use the same file names could be mistaken for one.
# One shard is a single file, and 24 are more than a reader keeps open.
SHARD_COUNTS = (4, 4, 4, 4, 4, 1, 6, 24, 24)
LONGEST_DELAY = 0.002


def save(folder: Path, number: int, shards: int) -> str:
    state = {f"w{n}": nnimpl.full((VALUES,), float(number)) for n in range(TENSORS)}
    nnimpl.save(state | {"step": number}, folder, shard_size=4 * VALUES * TENSORS // shards)
    return "saved"


def load(folder: Path) -> str:
    try:
        state = nnimpl.load(folder)
    except (CheckpointError, FileNotFoundError):
        return "error"
    step = state.pop("step", None)
    is_whole = len(state) == TENSORS and all((t.numpy() == step).all() for t in state.values())
    return f"save {step}" if is_whole else "mixed"


def serve(pipe) -> None:
    while job := pipe.recv():
        delay, work, *arguments = job
        time.sleep(delay)
        start = time.monotonic()
        try:
            outcome = work(*arguments)
        except OSError:
            outcome = "failed"
        pipe.send((outcome, start, time.monotonic()))


def trials(count: int, seed: int) -> dict[str, Counter[str]]:
    chance, context = random.Random(seed), multiprocessing.get_context("spawn")
    pipes = []
    for _ in range(2):
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs,), daemon=True).start()
        pipes.append(ours)

    def together(tally: Counter[str], *jobs: tuple[object, ...]) -> list[str]:
        for pipe, job in zip(pipes, jobs, strict=True):
            pipe.send(job)
        outcomes, starts, ends = zip(*(pipe.recv() for pipe in pipes), strict=True)
        tally["overlapped"] += max(starts) < min(ends)
        tally["failed saves"] += outcomes.count("failed")
        return list(outcomes)

    def judged(outcome: str, *allowed: int) -> str:
        if outcome in [f"save {number}" for number in allowed]:
            return "whole"
        return "error" if outcome == "error" else "mixed"

    writers, readers = Counter(mixed=0, error=0), Counter(mixed=0, error=0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for first in range(0, 4 * count, 4):
            both = [
                (chance.uniform(0, LONGEST_DELAY), save, folder, n, chance.choice(SHARD_COUNTS))
                for n in (first, first + 1)
            ]
            together(writers, *both)
            writers[judged(load(folder), first, first + 1)] += 1
            start = time.monotonic()
            save(folder, first + 2, chance.choice(SHARD_COUNTS))
            reader = (chance.random() * (time.monotonic() - start), load, folder)
            writer = (0, save, folder, first + 3, chance.choice(SHARD_COUNTS))
            readers[judged(together(readers, reader, writer)[0], first + 2, first + 3)] += 1
    for pipe in pipes:
        pipe.send(None)
    return {"two writers": writers, "a reader beside a writer": readers}


if __name__ == "__main__":
    print(json.dumps(trials(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)))
