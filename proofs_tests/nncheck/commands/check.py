"""`nnspec check`."""

from pathlib import Path
from typing import Annotated

import typer

from nncheck import options
from nncheck.reports.files import require_replaceable, write_report
from nncheck.reports.terminal import console, printable, progress


def check(
    backend: options.OptionalBackend = None,
    profile: options.ProfileName = None,
    device: options.Device = None,
    python: options.Python = None,
    exec: options.Command = None,
    only: options.Only = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same report.")] = None,
    duration: Annotated[
        str | None, typer.Option(help="Generate programs for this long, such as 20m or 6h.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    known: Annotated[Path | None, typer.Option(help="A file of known faults.")] = None,
    write_known: Annotated[
        Path | None, typer.Option(help="Write every fault found here, as a known-fault file.")
    ] = None,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop at the first finding.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0.1, help=f"{options.TIMEOUT_HELP} By default 20.")
    ] = None,
    json: options.JsonFile = None,
    junit: Annotated[Path | None, typer.Option(help="Write the report here as JUnit XML.")] = None,
    html: options.HtmlFile = None,
) -> None:
    """Test a backend against every clause of the spec.

    Flags that are not given come from [tool.nnspec] in ./pyproject.toml.
    """
    flags = {k: v for k, v in locals().items() if k not in ("write_known", "fail_fast")}

    from nncheck.configuration import configured
    from nncheck.judging.findings import Verdict
    from nncheck.reports.check import print_header, print_report, report_json
    from nncheck.reports.junit import junit_xml
    from nncheck.reports.matrix import Column, matrix_page
    from nncheck.running.campaign import Campaign, Plan
    from nncheck.running.known import known_document, read_known
    from nncheck.surveying.tables import survey

    given = configured(Path(), **flags)
    target = options.target_for(given.backend, given.device, given.python, given.exec)
    setting = options.setting_for(target, given.profile, given.timeout)
    # The first run that writes the file is also the one that the settings already point to.
    is_same = given.known and write_known and given.known.resolve() == write_known.resolve()
    require_replaceable(
        check=given.json,
        junit=given.junit,
        matrix_page=given.html,
        known=write_known,
        inputs=[None if is_same else given.known],
    )
    has_earlier = write_known and write_known.is_file() and write_known.stat().st_size
    earlier = read_known(write_known) if write_known and has_earlier else []
    faults = read_known(given.known) if given.known and not is_same else earlier
    seconds = None if given.duration is None else options.seconds(given.duration)
    with options.executor_for(given.jobs, given.scheduler) as (executor, count):
        plan = Plan(
            given.seed,
            given.selection,
            duration=seconds,
            jobs=count,
            known=faults,
            fail_fast=fail_fast,
        )
        campaign = Campaign(setting, plan, executor)
        results, out = campaign.results, console()
        print_header(out, results)
        tables = executor.submit(survey, setting).result() if given.html else None

        def save() -> None:
            report = report_json(results)
            if given.json:
                write_report(given.json, "check", report)
            if given.junit:
                write_report(given.junit, "junit", junit_xml(report))
            if given.html:
                write_report(given.html, "matrix_page", matrix_page([Column(report, tables)]))
            if write_known:
                write_report(write_known, "known", known_document(results, [*earlier, *faults]))

        def on_finding() -> None:
            newest = results.findings[-1]
            if newest.verdict is not Verdict.KNOWN:
                save()
                if seconds:
                    out.print(printable(f"found {newest.clause.id} {newest.where} {newest.wrong}"))

        campaign.on_finding = on_finding
        try:
            with progress("checking", 1) as campaign.on_progress:
                campaign.run()
        finally:
            save()
    print_report(out, results)
    raise typer.Exit(results.exit_status)
