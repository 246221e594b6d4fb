"""`nnspec check`."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck import options
from nncheck.backends import Target
from nncheck.reports.files import require_writable, write_json
from nncheck.reports.terminal import console, progress


def check(
    backend: options.BackendName = "numpy",
    profile: options.ProfileName = None,
    device: options.Device = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A topic, clause or pattern; may be repeated.")
    ] = None,
    seed: options.Seed = 0,
    duration: Annotated[
        str | None, typer.Option(help="Generate programs for this long, such as 20m or 6h.")
    ] = None,
    jobs: options.Jobs = None,
    known: Annotated[Path | None, typer.Option(help="A file of known faults.")] = None,
    write_known: Annotated[
        Path | None, typer.Option(help="Write every fault found here, as a known-fault file.")
    ] = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop at the first finding.")
    ] = False,
    timeout: options.Timeout = 20,
    json: options.JsonFile = None,
) -> None:
    """Test a backend against every clause of the spec."""
    from nncheck.reports.check import print_header, print_report, report_json
    from nncheck.running.campaign import Campaign, Plan
    from nncheck.running.dispatch import local_executor
    from nncheck.running.known import known_document, read_known

    require_writable(json, write_known)
    setting = options.setting_for(Target(backend, device), profile, timeout)
    earlier = read_known(write_known) if write_known and write_known.exists() else []
    plan = Plan(
        seed,
        tuple(name.strip() for names in only or () for name in names.split(",")),
        duration=options.seconds(duration) if duration is not None else None,
        jobs=jobs or options.default_jobs(),
        known=read_known(known) if known else earlier,
        fail_fast=fail_fast,
    )
    with local_executor(plan.jobs) as executor:
        campaign = Campaign(setting, plan, executor)
        results = campaign.results
        print_header(console(), results)

        def save() -> None:
            if json:
                write_json(json, report_json(results))

        campaign.on_finding = save
        with progress("checking", 1) as campaign.on_progress:
            campaign.run()
    save()
    if write_known:
        write_json(write_known, known_document(results, [*earlier, *plan.known]))
    print_report(console(), results)
    raise typer.Exit(results.exit_status)
