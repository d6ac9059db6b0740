"""The speed of l3's main paths, as Markdown tables. Run it on a quiet Linux machine.

python -m benchmarks.speed table PHOTOGRAPHS [--task TASK]
python -m benchmarks.speed against RELEASED_CHECKOUT PHOTOGRAPHS [ROW]...
python -m benchmarks.speed busy [-- OPTIONS OF THE DEMO]

PHOTOGRAPHS has a subfolder for each class, and at least 1,005 images. The weights must already be
downloaded.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks import speed_table
from benchmarks.speed_against import Comparison
from benchmarks.timing import HERE, command, environment, print_row, python, start_report, timed
from l3 import catalog

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)

BUSY = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
"""This program keeps a core busy, and ends by itself if the benchmark is killed."""

Scratch = Annotated[Path | None, Option(help="Keep the generated datasets here, for later runs.")]
ProcessorTime = Annotated[
    bool, Option("--processor-time", help="Count processor time, which suits a busy machine.")
]


@app.command()
def table(
    photographs: Path,
    task: Annotated[list[str] | None, Option(help="Time only these tasks.")] = None,
    small: Annotated[int, Option(help="The number of images in the small input.")] = 40,
    scratch: Scratch = None,
    processor_time: ProcessorTime = False,
) -> None:
    """Time each task through Python, the command line and REST, at two sizes.

    Python and the service have already imported the engine, whereas each command starts afresh.
    """
    columns = "task", "work", "images", "Python, s", "command, s", "ratio", "REST, s", "ratio"
    clock = start_report(processor_time, *columns)
    with _folder(scratch) as scratch, speed_table.through_rest() as through_rest:
        ways = speed_table.through_python, speed_table.through_commands, through_rest
        for index, name in enumerate(task or catalog.TASKS):
            for count in (small, 10 * small):
                case = speed_table.case_of(name, count, photographs, scratch)
                if count == small:  # These runs pay for the imports.
                    list(speed_table.through_python(case))
                    list(through_rest(case) if index == 0 else ())
                runs = [way(case) for way in ways]
                for work in ("train", "adapt", "predict"):
                    base, *others = (timed(clock, next, run) for run in runs)
                    cells = (f"{cell:.1f}" for other in others for cell in (other, other / base))
                    print_row(name, work, count, f"{base:.2f}", *cells)


@app.command()
def against(
    released: Path,
    photographs: Path,
    rows: Annotated[
        list[str] | None,
        Argument(help="Any of train, train-large, features, predict, cache and frames."),
    ] = None,
    scale: Annotated[float, Option(help="Use this share of each row's images.")] = 1.0,
    scratch: Scratch = None,
    processor_time: ProcessorTime = False,
) -> None:
    """Compare this checkout with a checkout of commit 9287425, and with transformers."""
    clock = start_report(processor_time, "work", "theirs", "ours", "ratio", "notes")
    with _folder(scratch) as scratch:
        known = Comparison(released, photographs, scratch, clock, scale).rows
        if unknown := set(rows or ()) - set(known):
            raise typer.BadParameter(f"There is no row {min(unknown)}. Use {', '.join(known)}.")
        for row in (row for name in rows or known for row in known[name]()):
            sides = (f"{value:.2f} {row.unit}" for value in (row.theirs, row.ours))
            print_row(row.work, *sides, f"{row.theirs / row.ours:.2f}", row.note)


@app.command()
def busy(
    options: Annotated[list[str] | None, Argument(help="Options for `l3 demo`.")] = None,
) -> None:
    """Time `l3 demo` from an empty cache, alone and then beside two busy processes."""
    clock, times = start_report(False, "busy processes", "`l3 demo`, s", "ratio"), []
    for count in (0, 2):
        with _folder(None) as folder, ExitStack() as others:
            env = environment(HERE, folder / "home")
            python(env, "-c", "import l3_worker.preload")  # Neither run pays for a cold disk.
            for _ in range(count):
                process = others.enter_context(subprocess.Popen([sys.executable, "-c", BUSY]))
                others.callback(process.kill)
            demo = "demo", "--out", folder / "out", *(options or ())
            times.append(timed(clock, command, env, *demo))
        print_row(count, f"{times[-1]:.0f}", f"{times[-1] / times[0]:.2f}")


@contextmanager
def _folder(given: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield given.resolve() if given else Path(name)


if __name__ == "__main__":
    app()
