"""The laws, by topic. Importing a topic's file registers its laws."""

from importlib import import_module

from nncheck.proofs.law import LAWS, Law

TOPICS = (
    *("routing", "saving", "loading", "load_hooks", "moving", "init", "refinement"),
    *("trees", "tree_changes", "tree_loads", "rounding", "casts", "encodings", "oracle"),
)


def every_law() -> dict[str, Law]:
    for topic in TOPICS:
        import_module(f"{__name__}.{topic}")
    return dict(sorted(LAWS.items(), key=lambda entry: TOPICS.index(entry[1].topic)))
