"""Excel workbooks, with a table for each sheet."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from monitor.model.errors import InputError
from monitor.sources.files.header import HEAD_ROWS, find_header, make_unique_names
from monitor.sources.files.inputs import InputFile, NoDataError
from monitor.sources.files.tables import ColumnarTable

MAX_UNPACKED_BYTES = 2**30  # About 25 million cells.
BASE_MEMORY_BYTES = 2**29
MEMORY_PER_UNPACKED_BYTE = 6
# This process has already checked the CPU, which takes a tenth of the import.
WORKER_ENVIRONMENT = dict.fromkeys(
    ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_SKIP_CPU_CHECK"), "1"
)


class WorkbookReader:
    """Owns one `workbook_worker` process for all the workbooks of a recording."""

    def __init__(self, scratch_directory: Path, sheet: str | None, max_columns: int) -> None:
        self._scratch_directory, self._sheet = scratch_directory, sheet
        self._max_columns = max_columns
        self._worker: subprocess.Popen[str] | None = None

    def open_tables(self, file: InputFile) -> Iterator[ColumnarTable]:
        sheets = self._convert_workbook(file.path)
        if not sheets:
            raise NoDataError("the workbook is empty; export it again")
        for sheet, first_row, path in sheets:
            scan = pl.scan_ipc(path, glob=False)
            rows = [first_row, *scan.head(HEAD_ROWS).cast(pl.String).collect().fill_null("").rows()]
            try:
                names, header_rows = find_header(rows)
            except NoDataError:
                continue
            data = scan.slice(max(header_rows - 1, 0)).select(pl.nth(range(len(names))))
            name = f"{file.name}/{sheet}" if len(sheets) > 1 else file.name
            yield ColumnarTable(name, data, make_unique_names(names, self._max_columns))

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.communicate()

    def _convert_workbook(self, path: Path) -> list[tuple[str, list[str], str]]:
        unpacked_bytes = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked_bytes = sum(info.file_size for info in archive.infolist())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(
                f"the workbook unpacks to {unpacked_bytes:,} bytes, over the limit of"
                f" {MAX_UNPACKED_BYTES:,}; save the sheet as CSV"
            )
        max_bytes = BASE_MEMORY_BYTES + MEMORY_PER_UNPACKED_BYTE * unpacked_bytes
        self._worker = self._worker or subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("workbook_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | WORKER_ENVIRONMENT,
            text=True,
        )
        assert self._worker.stdout
        request = [str(path), self._sheet, tempfile.mkdtemp(dir=self._scratch_directory), max_bytes]
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        reply: list[tuple[str, list[str], str]] | str | None = json.loads(
            self._worker.stdout.readline() or "null"
        )
        if reply is None:
            raise InputError(
                f"the workbook cannot be read within {max_bytes >> 20:,} MiB of memory; delete any"
                " stray cells far from the table, or save the sheet as CSV"
            )
        if isinstance(reply, str):
            raise InputError(f"cannot read the workbook ({reply}); save it again as .xlsx or CSV")
        return reply
