"""The command that checks this machine."""

from typing import Annotated

import typer
from typer import Option

from l3.cli import options
from l3.cli.output import ProgressBars, print_json, print_table, say

app = typer.Typer()


@app.command(rich_help_panel="This machine")
def doctor(
    full: Annotated[
        bool, Option("--full", help="Also train, resume, adapt and predict with every method.")
    ] = False,
    device: Annotated[
        str | None, Option(help="The device to try. The default is the first GPU, or else the CPU.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option("--task", help="With --full, try only this task. Repeat it for more."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check the devices, driver, libraries, hub, database and store. Fail if one is broken."""
    from l3.diagnosis.doctor import doctor as diagnose

    with ProgressBars() as bars:
        diagnosis = diagnose(full=full, device=device, tasks=tasks or (), progress=bars)
    if as_json:
        print_json(diagnosis)
    else:
        rows = ([f.subject, f.status, f"{f.detail} {f.advice}"] for f in diagnosis.findings)
        print_table(["check", "verdict", "details"], rows)
    if broken := [finding.subject for finding in diagnosis.findings if finding.status == "broken"]:
        say(f"Broken: {', '.join(broken)}.")
        raise typer.Exit(1)
