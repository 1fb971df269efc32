"""The manual's examples, links and generated reference agree with the code."""

import re
import shlex
from pathlib import Path
from typing import get_args

import msgspec.inspect
import pytest
import typer

from docs.generate import DIRECTORY, GENERATORS, render_page
from docs.generate.config import find_sections
from monitor.cli import app
from monitor.config.load import load_config
from monitor.config.process import DetectorName as ProcessDetectorName
from monitor.config.root import Config
from monitor.config.topics import Format
from monitor.decode.reasons import Reason
from monitor.grid.rejections import REASONS as GRID_REASONS
from monitor.model.detectors import SensorDetectorName, ValidationDetectorName
from monitor.model.events import Event, Kind, Resolution
from monitor.model.snapshot import AssetState, Coverage
from monitor.model.worklist import WorklistEntry

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def find_blocks(language):
    return [
        pytest.param(block, id=path.name)
        for path, text in PAGES.items()
        for block_language, block in CODE_BLOCK.findall(text)
        if block_language == language
    ]


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", PAGES[path]), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("block", find_blocks("yaml"))
def test_yaml_example_loads(block, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)", block):
        monkeypatch.setenv(name, "https://receiver.example/path")
    (tmp_path / "tags.csv").write_text("tag,asset\nT1,pump-1\n")
    (tmp_path / "example.yaml").write_text(block, encoding="utf-8")
    assert load_config(tmp_path / "example.yaml") != Config()


def test_shell_examples_use_existing_commands_and_options():
    text = "".join(block.values[0] for block in find_blocks("sh"))
    block_lines = re.findall(r"^(?:\w+=\S+ )?sensor-monitor (.+)", text, re.MULTILINE)
    inline_lines = re.findall(r"`sensor-monitor ([a-z][^`]*)`", "".join(PAGES.values()))
    assert block_lines
    assert inline_lines
    for line in block_lines + inline_lines:
        command, arguments = typer.main.get_command(app), shlex.split(line, comments=True)
        while arguments and hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= options, line


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_resolve(path):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[path]):
        target = (path.parent / link).resolve() if link else path
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), f"{link}#{anchor}"


@pytest.mark.parametrize("name", GENERATORS)
def test_reference_is_up_to_date(name):
    assert PAGES[DIRECTORY / name] == render_page(name), "run: make generate"


def list_config_keys(value_type, prefix=""):
    for section in find_sections(value_type):
        for field in section.fields:
            yield prefix + field.encode_name
            yield from list_config_keys(field.type, f"{prefix}{field.encode_name}.")


def test_mentioned_config_keys_exist():
    sections = "|".join(Config.__struct_fields__)
    mentioned_keys = set(re.findall(rf"`((?:{sections})\.[a-z_.]+)[`:]", "".join(PAGES.values())))
    assert mentioned_keys
    assert mentioned_keys <= set(list_config_keys(msgspec.inspect.type_info(Config)))


def test_config_reference_lists_every_key():
    names = {key.rpartition(".")[2] for key in list_config_keys(msgspec.inspect.type_info(Config))}
    terms = re.findall(
        r"(?:^- |, |^### )`(?:[\w.]+\.)?(\w+)[`:]", PAGES[DIRECTORY / "config.md"], re.MULTILINE
    )
    assert names <= set(terms)


def test_command_reference_lists_every_option():
    commands = list(typer.main.get_command(app).commands.values())
    commands += [
        child for command in commands for child in getattr(command, "commands", {}).values()
    ]
    options = {
        name
        for command in commands
        for parameter in command.params
        for name in parameter.opts
        if name.startswith("--")
    }
    assert options <= set(re.findall(r"--[\w-]+", PAGES[DIRECTORY / "cli.md"]))


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference/api.md", Event.__struct_fields__ + WorklistEntry.__struct_fields__),
        ("concepts.md", [*get_args(AssetState), *(each.name.lower() for each in Coverage)]),
        ("reference/formats.md", get_args(Format)),
        ("reference/metrics.md", [*Reason, *GRID_REASONS]),
        ("alerts.md", {*get_args(Kind), *get_args(Resolution)} - {"test"}),
        ("process.md", get_args(ProcessDetectorName)),
        ("methods.md", get_args(SensorDetectorName) + get_args(ValidationDetectorName)),
    ],
)
def test_page_explains_every_name(page, names):
    assert set(names) <= set(re.findall(r"`([\w-]+)`", PAGES[ROOT / "docs" / page]))
