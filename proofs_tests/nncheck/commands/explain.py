"""`nnspec explain`."""

from typing import Annotated

import typer

from nncheck import options
from nncheck.output.files import require_replaceable, write_report
from nncheck.output.terminal import console


def explain(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CLAUSE or WORDS]", help="A slug, a topic, or words to look for."),
    ] = None,
    json: options.JsonFile = None,
) -> None:
    """Show a clause's rule, source, evidence and witness; with no argument, list every clause."""
    from nncheck.explaining import clause_json, find, print_clause, print_list

    require_replaceable(explain=json)
    clauses = find(words or [])
    if json:
        write_report(json, "explain", {"clauses": list(map(clause_json, clauses))})
    if len(clauses) == 1:
        print_clause(console(), clauses[0])
    else:
        print_list(console(), clauses)
