"""numba alone would keep a cached kernel after a helper in another file had changed."""

import shutil
import subprocess
import sys
from pathlib import Path

import monitor

CALLER = """
from monitor.model.arrays import kernel
from monitor.package.helpers import get_value

@kernel
def call_helper():
    return get_value()

print(call_helper(), len(call_helper.stats.cache_hits))
"""
HELPER = "from monitor.model.arrays import jitable\n@jitable\ndef get_value():\n    return {}\n"


def test_a_cached_kernel_is_reused_until_a_helper_in_its_package_changes(tmp_path):
    shutil.copytree(Path(monitor.__file__).parent / "model", tmp_path / "monitor/model")
    package = tmp_path / "monitor/package"
    package.mkdir()
    (tmp_path / "monitor/__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run_caller(value):
        (package / "helpers.py").write_text(HELPER.format(value))
        command = [sys.executable, "-B", "-c", "import monitor.package.caller"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert [run_caller(1), run_caller(1), run_caller(2)] == ["1 0", "1 1", "2 0"]
