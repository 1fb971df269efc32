"""The API reference, from the handlers' docstrings and the types that they encode."""

import inspect
import re
from operator import itemgetter
from typing import get_args

import msgspec

from docs.generate.markdown import format_list, format_names
from monitor.model.actions import AnyAction
from monitor.web.api import Api
from monitor.web.summaries import AssetSummary, ChannelSummary


def generate_lines():
    yield from ("", "## Endpoints")
    yield from format_list(map(describe_route, Api(None, None, None).get_routes()))
    yield from ("", "## Summary fields")
    summaries = {"Asset": AssetSummary, "Channel": ChannelSummary}
    yield from format_list(
        (name, format_names(struct.__struct_fields__)) for name, struct in summaries.items()
    )
    yield from ("", "## Action fields")
    yield from format_list(sorted(map(describe_action, get_args(AnyAction)), key=itemgetter(1, 0)))


def describe_route(route):
    if not (description := inspect.getdoc(route.handler)):
        raise SystemExit(f"the handler of {route.path} needs a docstring")
    path = re.sub(r"\{(\w+).*\}", lambda match: match[1].upper(), route.path)
    return f"`{route.method} {path}`", description


def describe_action(action_class):
    fields = msgspec.structs.fields(action_class)
    required = format_names(field.name for field in fields if field.required)
    optional = format_names(field.name for field in fields if not field.required)
    description = f"{required}; optionally {optional}" if optional else required
    return f"`{action_class.__struct_config__.tag}`", description
