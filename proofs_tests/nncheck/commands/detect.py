"""`nnspec detect`."""

import typer

from nncheck import options
from nncheck.reports.files import require_replaceable, write_report
from nncheck.reports.terminal import console, printable


def detect(
    backend: options.OptionalBackend = None,
    device: options.Device = None,
    python: options.Python = None,
    exec: options.Command = None,
    timeout: options.Timeout = 20,
    json: options.JsonFile = None,
) -> None:
    """Find out which option a backend takes on each choice of a profile."""
    from rich.table import Table

    from nncheck.errors import CannotRun
    from nncheck.running.dispatch import introduce
    from nncheck.surveying import choices
    from nnspec.profiles import PROFILES

    require_replaceable(detect=json)
    setting = options.setting_for(options.target_for(backend, device, python, exec), None, timeout)
    description = introduce(setting).description
    found = choices.detect(setting)
    if all(one.taken == "unsupported" for one in found):
        raise CannotRun(f"{description} can run the program of no choice")
    taken = choices.options_taken(found)
    fitting = [name for name, one in PROFILES.items() if taken.items() <= vars(one).items()]
    odd = [one for one in found if one.taken in ("neither", "error")]

    out, table = console(), Table("choice", "option", box=None, pad_edge=False)
    for one in found:
        table.add_row(one.choice.question, one.text)
    out.print(printable(description) + "\n", style="bold")
    out.print(table, "")
    for one in odd:
        out.print(printable(f"{one.choice.question}: {one.detail}"))
    if fitting:
        out.print(f"The options that it takes fit the profile {' or '.join(fitting)}.")
    else:
        fields = "".join(f"        {name}=True,\n" for name, is_on in taken.items() if is_on)
        out.print("No named profile fits. An adapter can carry this one:\n")
        out.print(f'    profile = Profile(\n        "mine",\n{fields}    )')
    if json:
        rows = [
            {"name": one.choice.name, "taken": one.taken, "text": one.text, "detail": one.detail}
            for one in found
        ]
        head = {"version": 1, "backend": description}
        write_report(json, "detect", head | {"profiles": fitting, "choices": rows})
    raise typer.Exit(1 if odd else 0)
