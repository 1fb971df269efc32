"""The command reference, from the same definitions as `--help`."""

from collections import defaultdict

import typer

from docs.generate.markdown import format_list, format_names, join_lines
from monitor.cli import app
from monitor.config.files import FileSettings

# The page's introduction describes these parameters.
INTRODUCED_PARAMETERS = ("config", "files", "paths")


def generate_lines():
    commands = typer.main.get_command(app).commands
    file_options = {
        name: item
        for name, item in describe_parameters(commands["replay"]).items()
        if name in FileSettings.__struct_fields__
    }
    items_by_command = {
        name: [
            item
            for item in describe_parameters(command).values()
            if item not in file_options.values()
        ]
        for name, command in commands.items()
    }
    shared = {
        item: names for item, names in group_by_item(items_by_command).items() if len(names) > 1
    }
    file_flags = format_names(f"--{name.replace('_', '-')}" for name in file_options)
    yield from ("", "## Shared options")
    yield from format_shared_items(shared)
    yield f"- {file_flags} (with `FILE`): Set the [`files` keys](config.md#files)."
    for name, command in commands.items():
        yield from (
            "",
            f"## {name}",
            "",
            f"`{format_usage(name, command)}`: {join_lines(command.help)}",
        )
        yield from format_list(item for item in items_by_command[name] if item not in shared)
        if hasattr(command, "commands"):
            yield from format_subcommands(command.commands)


def describe_parameters(command):
    """Return each parameter's usage and help text, by name."""
    context = command.context_class(command)
    items = {}
    for parameter in command.params:
        if parameter.name in INTRODUCED_PARAMETERS:
            continue
        if parameter.param_type_name == "argument":
            items[parameter.name] = f"`{parameter.name.upper()}`", parameter.help
        else:
            usage, text = parameter.get_help_record(context)
            items[parameter.name] = f"`{usage}`", text
    return items


def group_by_item(items_by_command):
    commands_by_item = defaultdict(list)
    for name, items in items_by_command.items():
        for item in items:
            commands_by_item[item].append(name)
    return commands_by_item


def format_shared_items(commands_by_item):
    return format_list(
        (f"{usage} ({', '.join(names)})", text) for (usage, text), names in commands_by_item.items()
    )


def format_usage(name, command):
    """Return the command with its arguments and required options."""
    words = [name]
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            word = parameter.name.upper()
            words.append(parameter.metavar or (word if parameter.required else f"[{word}]"))
        elif parameter.required:
            words.append(f"{parameter.opts[0]} {parameter.metavar}")
    return " ".join(words)


def format_subcommands(commands):
    """Yield the usages, then each distinct option once. docs/alerts.md gives their effects."""
    usages = format_names(format_usage(name, command) for name, command in commands.items())
    yield from ("", f"The [actions](../alerts.md#actions) are {usages}.")
    commands_by_item = group_by_item(
        {
            name: [item for item in describe_parameters(command).values() if "--" in item[0]]
            for name, command in commands.items()
        }
    )
    yield from format_shared_items(
        {
            item: ["all"] if len(names) == len(commands) else names
            for item, names in commands_by_item.items()
        }
    )
