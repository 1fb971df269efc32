"""The package works outside its checkout. It shares this environment's dependencies."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.recordings import generate_pump_table, save_table
from tests.servers import wait_until

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")


def run_command(*arguments, cwd):
    result = subprocess.run(arguments, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, without ignored files."""
    directory = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    shutil.copytree(
        ROOT / "monitor", directory / "monitor", ignore=shutil.ignore_patterns("__pyc*")
    )
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in ("init", "add .", "commit --no-gpg-sign --no-verify -m test"):
        run_command(*git, *arguments.split(), cwd=directory)
    return directory


def install_package(requirement, directory):
    venv.create(directory / "venv", symlinks=True)
    packages = next(directory.glob("venv/lib/python*/site-packages"))
    (packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    python = directory / "venv/bin/python"
    run_command(
        python, "-m", "pip", "install", "--ignore-installed", *OFFLINE, requirement, cwd=directory
    )
    origin = run_command(python, "-c", "import monitor; print(monitor.__file__)", cwd=directory)
    assert Path(origin.strip()).is_relative_to(packages)
    # Kernels that are already compiled from the same source need not be compiled again.
    for cached in ROOT.glob("monitor/**/__pycache__/*.nb[ic]"):
        (packages / cached.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(cached, packages / cached.relative_to(ROOT))
    return directory / "venv/bin/sensor-monitor"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_replay_and_demo_run_once_installed(source, tmp_path, origin):
    requirement = f"git+{source.as_uri()}"
    if origin == "wheel":
        run_command(
            sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source
        )
        (requirement,) = tmp_path.glob("*.whl")
    command = install_package(requirement, tmp_path)

    file = save_table(generate_pump_table(), tmp_path / "pump.csv")
    assert "pump-1/flow" in run_command(
        command, "replay", file, "--report", "report.html", cwd=tmp_path
    )
    assert "<svg" in (tmp_path / "report.html").read_text()

    log = tmp_path / "demo.log"
    with log.open("w") as output:
        arguments = [command, "demo", "--listen", "127.0.0.1:0"]
        demo = subprocess.Popen(
            arguments, cwd=tmp_path, env=ENVIRONMENT, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: "FIRING" in log.read_text() or demo.poll() is not None, "an alert", 300)
        assert "pump-1 / flow" in log.read_text()
    finally:
        demo.terminate()
    assert demo.wait(60) == 0


def test_every_import_is_a_pinned_dependency():
    """The shared environment would hide a dependency that only the development tools install."""
    pinned = re.findall(r"^([\w.-]+).*==", (ROOT / "requirements/runtime.txt").read_text(), re.M)
    extras = ["scikit-learn", "aws-msk-iam-sasl-signer-python"]
    allowed = {name.lower().replace("_", "-") for name in [*pinned, *extras]}
    imported = set()
    for path in ROOT.glob("monitor/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"monitor"}:
        assert allowed & {provider.lower().replace("_", "-") for provider in providers[name]}, name
