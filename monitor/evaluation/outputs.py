"""Checks the path of an output file before the run that writes it."""

import os
from collections.abc import Iterable
from pathlib import Path

from monitor.model.errors import InputError


def check_output_path(option: str, path: Path, inputs: Iterable[Path | None]) -> None:
    if path.exists() and any(file and file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{option} would overwrite the input {path}; give it another name")
    if path.is_dir():
        raise InputError(f"{option} {path} is a directory; name a file")
    is_device = path.exists() and not path.is_file()
    if not (is_device or (path.parent.is_dir() and os.access(path.parent, os.W_OK))):
        raise InputError(f"cannot write {path}: its directory is missing or read-only")
