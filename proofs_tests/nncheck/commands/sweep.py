"""`nnspec sweep`: one cast of a backend, on every input or every boundary."""

from functools import partial
from typing import Annotated

import typer

from nncheck import options
from nncheck.output.files import require_replaceable, write_report
from nncheck.output.terminal import printable, progress
from nnspec.numbers.rounding import Rounding


def sweep(
    source: Annotated[str, typer.Option("--from", help="A dtype of up to 64 bits.")],
    targets: Annotated[
        str, typer.Option("--to", help="Dtypes with commas between, `narrow`, or `all`.")
    ],
    backend: options.OptionalBackend = None,
    rounding: Annotated[Rounding, typer.Option(case_sensitive=False)] = Rounding.NEAREST_EVEN,
    saturate: Annotated[
        bool, typer.Option("--saturate", help="Ask the backend for a saturating cast.")
    ] = False,
    profile: options.ProfileName = None,
    device: options.Device = None,
    python: options.Python = None,
    exec: options.Command = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    json: options.JsonFile = None,
) -> None:
    """Check a cast on every input of up to 32 bits, or on the rounding boundaries for 64."""
    from nncheck.processes import worker
    from nncheck.processes.pool import InWorkers, results_of
    from nncheck.selection import profile_named
    from nncheck.sweeps import reports
    from nncheck.sweeps.requests import offer_of, read_request
    from nncheck.sweeps.sweep import sweep

    chosen = None if profile is None else profile_named(profile)
    require_replaceable(sweep=json)
    request = read_request(source, targets, rounding, saturate)
    target = options.target_for(backend, device, python, exec)
    finished = []
    with options.executor_for(jobs, scheduler) as (threads, _):
        executor = InWorkers(threads, worker.STARTUP_SECONDS)
        [offer] = results_of([partial(offer_of, target, request)], executor)
        rules = chosen or offer.profile
        print(f"{printable(offer.backend)}, profile {rules.name}", flush=True)
        for conversion in offer.supported:
            with progress(str(conversion), 1) as advance:
                finished.append(sweep(target, conversion, rules, executor, seed, advance))
            print("\n".join(reports.lines(finished[-1])), flush=True)
    for conversion in offer.unsupported:
        print(f"UNSUPPORTED  {conversion}")
    if json:
        report = {
            "version": 1,
            "backend": offer.backend,
            "profile": rules.name,
            "sweeps": [reports.as_json(each) for each in finished],
            "unsupported": [conversion.as_json() for conversion in offer.unsupported],
        }
        write_report(json, "sweep", report)
    raise typer.Exit(1 if any(each.wrong for each in finished) else 0)
