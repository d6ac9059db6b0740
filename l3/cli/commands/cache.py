"""The commands that show and clear this machine's cache of masks and features."""

from typing import Annotated

import typer
from rich.filesize import decimal
from typer import Option

from l3.cli import options
from l3.cli.output import print_json, print_table, say

app = typer.Typer()
cache_app = typer.Typer()
app.add_typer(cache_app, name="cache", rich_help_panel="Data")

Project = Annotated[
    str | None, Option(help="A project of the service. Other commands use the project `default`.")
]


@cache_app.callback(invoke_without_command=True)
def show(context: typer.Context, project: Project = None, as_json: options.Json = False) -> None:
    """Show the size of this machine's cache of masks and features."""
    if not context.invoked_subcommand:
        _report(project, as_json, clearing=False)


@cache_app.command()
def clear(context: typer.Context, project: Project = None, as_json: options.Json = False) -> None:
    """Clear the cache, except for what running jobs are using."""
    earlier = context.parent.params if context.parent else {}  # Options may come before `clear`.
    project = earlier.get("project") if project is None else project
    _report(project, as_json or earlier.get("as_json", False), clearing=True)


def _report(project: str | None, as_json: bool, *, clearing: bool) -> None:
    from l3.core import eviction
    from l3.service.access.keys import check_project_name
    from l3.service.settings import DEFAULT_PROJECT, ServiceSettings

    settings = ServiceSettings.from_environment()
    check_project_name(project := DEFAULT_PROJECT if project is None else project)
    cache = settings.cache_of(project)
    if clearing:
        eviction.clear(cache)
    usage = eviction.usage(cache, settings.cache_bytes)
    if as_json:
        print_json(usage)
    else:
        sizes = usage.kinds | {"total": usage.total_bytes, "cap": settings.cache_bytes}
        rows = [[name, decimal(size)] for name, size in sizes.items()]
        print_table(["folder", str(cache)], rows)
    if clearing and usage.total_bytes:
        say("Unfinished jobs may still need what is left. Clear the cache again when they end.")
