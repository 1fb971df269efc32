"""Terminal output: results on stdout, and notes and progress on stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from shutil import get_terminal_size
from textwrap import TextWrapper

import typer

from monitor.model.text import escape_control_characters


def print_stderr(note: str) -> None:
    print(escape_control_characters(note), file=sys.stderr)


def configure_stdout(*, is_json: bool) -> None:
    """JSON is UTF-8 in any locale. A table escapes what the locale cannot encode."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8" if is_json else None, errors="backslashreplace")


def print_json(*documents: object) -> None:
    """Print one line for each document."""
    import msgspec

    print(msgspec.json.Encoder().encode_lines(documents).decode(), end="", flush=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, wraps_last_column: bool = False
) -> None:
    """Print padded columns. On a terminal, a last column that would wrap goes below its row."""
    from rich.cells import cell_len, set_cell_size

    lines = [header, *([escape_control_characters(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    wrapper = TextWrapper(get_terminal_size().columns, "    ", "    ")
    for line in lines:
        cells = [*map(set_cell_size, line[:-1], widths)]
        if wraps_last_column and sys.stdout.isatty():
            details = wrapper.wrap(line[-1]) if line is not header else []
            print(typer.style("  ".join(cells).rstrip(), bold=True), *details, sep="\n")
        else:
            print("  ".join([*cells, line[-1]]).rstrip())
    sys.stdout.flush()


@contextmanager
def unwrap_interrupts() -> Iterator[None]:
    """Raise the KeyboardInterrupt that numba wraps in a SystemError during a kernel."""
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise cause if isinstance(cause, KeyboardInterrupt) else error from None


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a callback for the fraction done and a status. Only a terminal shows them."""
    if not sys.stderr.isatty():
        yield lambda fraction, status: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(escape_control_characters(title), total=1, status="")
        yield lambda fraction, status: bar.update(task, completed=fraction, status=status)
