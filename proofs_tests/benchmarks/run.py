"""`make bench`: runs each benchmark in a fresh process, and prints Markdown tables."""

import importlib
import os
import platform
import subprocess
import sys

TOPICS = (
    "casts",
    "blocks",
    "modules",
    "checkpoints",
    "training",
    "models",
    "harness",
    "verification",
)


def print_rows(topic: str) -> None:
    print(f"\n### {topic}\n\n| Work | Peer | Result | Target | Detail |\n|---|---|---|---|---|")
    for row in importlib.import_module(topic).rows():
        bounds = (("at least", row.at_least), ("at most", row.at_most))
        target = ", ".join(f"{words} {bound:,g}" for words, bound in bounds if bound is not None)
        value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
        result = value + (row.unit if row.unit == "x" else f" {row.unit}")
        missed = "" if row.met else " **missed**"
        print(
            f"| {row.work} | {row.peer} | {result} | {target}{missed} | {row.detail} |", flush=True
        )


def main(topics: list[str]) -> None:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"no benchmark is called {unknown.pop()}; there are {', '.join(TOPICS)}")
    if len(topics) == 1:
        print_rows(topics[0])
        return
    print(
        f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}",
        flush=True,
    )
    for topic in topics or TOPICS:
        subprocess.run([sys.executable, __file__, topic], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
