from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.cli.file_options import OFFLINE_UNUSED_SECTIONS
from monitor.config.files import FileSettings
from monitor.config.load import (
    MAX_CONFIG_BYTES,
    apply_overrides,
    load_config,
)
from monitor.config.root import Config
from monitor.model.errors import InputError

SECRET = "hunter2-s3cret"


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)
    (tmp_path / "token").write_text(f"{SECRET}\n")
    (tmp_path / "blank").write_text("\n")

    def load_text(content, unused=()):
        path = tmp_path / "plant.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path, unused)

    return load_text


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "windows:\nreceivers:\nassets:\n"])
def test_empty_config_gives_the_defaults(load_text, text):
    assert load_text(text) == load_config(None) == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings(load_text, encoding):
    config = load_text("running:\r\n  channel: Kühlung\r\n  above: 1\r\n".encode(encoding))
    assert config.running.channel == "Kühlung"


@pytest.mark.parametrize("text", ["no", "0123", "12:30", "1e3", "1.10", "2026-03-04"])
def test_string_fields_are_not_coerced(load_text, text):
    config = load_text(f"http: {{token: {text}}}\nassets:\n  {text}: {{}}")
    assert config.http.token.get_value() == text
    assert list(config.assets) == [text]


def test_lenient_scalar_parsing(load_text):
    config = load_text(
        "kafka: {bootstrap_servers: broker:9092, start: Latest}\n"
        "alerts: {sensors: 'No', sensitivity: '2'}\nbounds: {assets: 1e3}\nhttp: {token: null}"
    )
    assert config.kafka.bootstrap_servers == ("broker:9092",)
    assert config.kafka.start == "latest"
    assert (config.alerts.sensors, config.alerts.sensitivity) == (False, 2)
    assert (config.bounds.assets, config.http.token) == (1000, None)


def test_an_empty_tls_section_still_turns_tls_on(load_text):
    assert load_text("kafka:\n  tls:\n    # ca_file: ca.pem\n").kafka.tls is not None


@pytest.mark.parametrize(
    ("source_text", "expected"),
    [
        ("${SECRET}", SECRET),
        ("a-${SECRET:-b}-c", f"a-{SECRET}-c"),
        ("${UNSET:-http://a:1/b}", "http://a:1/b"),
        ("${EMPTY:-b}", "b"),
        ("${file:token}", SECRET),
        ("$${SECRET} $5 $SECRET", "${SECRET} $5 $SECRET"),
    ],
)
def test_placeholders(load_text, source_text, expected):
    config = load_text(f"http:\n  token: {source_text}")
    assert config.http.token.get_value() == expected
    assert SECRET not in repr(config)


def test_substituted_value_is_not_parsed_or_expanded_again(load_text, monkeypatch):
    monkeypatch.setenv("ODD", "a: [${SECRET} #b")
    assert load_text("http:\n  token: ${ODD}").http.token.get_value() == "a: [${SECRET} #b"


def test_placeholders_give_numbers_or_none(load_text):
    config = load_text("e_score:\n  k: ${UNSET:-5}\nhttp:\n  token: ${UNSET:-}")
    assert (config.e_score.k, config.http.token) == (5, None)


def test_offline_commands_need_no_secrets_but_still_check_keys(load_text):
    text = "receivers:\n  - type: slack\n    url: ${UNSET}\ne_score: {k: 5}\n"
    assert load_text(text, OFFLINE_UNUSED_SECTIONS).e_score.k == 5
    with pytest.raises(InputError, match="unknown key"):
        load_text(text + "kafka: {topcs: []}", OFFLINE_UNUSED_SECTIONS)


def test_paths_are_relative_to_the_config(load_text, tmp_path):
    config = load_text(
        "state: {directory: ./state}\nwindows: {pinned: ~/a.csv}\n"
        "assets: {p: {windows: {pinned: data/p.csv}}, q: {windows: {pinned: /q.csv}}}"
    )
    assert config.state.directory == tmp_path / "state"
    pinned = [config.get_asset_settings(asset).windows.pinned for asset in "pqr"]
    assert pinned == [tmp_path / "data/p.csv", Path("/q.csv"), Path.home() / "a.csv"]


def test_overrides_are_checked_over_the_top_level_settings(load_text):
    config = load_text(
        "assets:\n  p: &base {e_score: {perplexity: 5}, running: {above: 7}}\n"
        "  q: {<<: *base, running: null}\n"
        "e_score: {k: 6}\nrunning: {channel: rpm, above: 1}"
    )
    p, q = config.get_asset_settings("p"), config.get_asset_settings("q")
    assert (p.e_score.k, p.e_score.perplexity, p.running.channel) == (6, 5, "rpm")
    assert (q.e_score, q.running) == (p.e_score, None)


EXCESSIVE_ALIASES = (
    "receivers:\n  - &r {type: slack, url: 'http://a', assets: [" + "a," * 1000 + "]}\n"
) + "  - *r\n" * 1000

ERRORS_BY_CONFIG = {
    "windows:\n  refrence: 5": "2: windows.refrence: unknown key; did you mean reference?",
    "Kafka: {}": "1: Kafka: unknown key; did you mean kafka?",
    "sensitivity: 2": "1: sensitivity: unknown key; it belongs under alerts",
    "kafka:\n  receivers: []": "2: kafka.receivers: unknown key; it belongs at the top level",
    "grubbs: {colour: red}": "1: grubbs.colour: unknown key; the keys here are alpha, sides",
    f"http: {{token:{SECRET}}}": "1: http: unknown key; write `key: value`",
    f"receivers: [{{type: slack, url: x, headers: {{Key:{SECRET}}}}}]": "headers: unknown key",
    "grubbs: {}\n\ngrubbs: {}": "3: grubbs: is already set on line 1; keep one",
    "assets: {[a]: {}}": "1: assets: a key must be a plain name",
    "- kafka": "1: the config: must hold keys",
    f"receivers: [https://{SECRET}]": "1: receivers[0]: must hold keys, each written like `type:",
    "kafka: {topics: [plant]}": "1: kafka.topics[0]: must hold keys, each written like `name:",
    "receivers: [{url: x}]": "1: receivers[0]: type is missing; add one of webhook, ",
    "receivers: [{type: slak}]": "or pagerduty; did you mean slack?",
    "receivers: [{type: slack}]": "1: receivers[0]: url is missing; add it",
    "receivers:\n- type: slack\n  url: ${SECRET}": "2: receivers[0]: url is not an HTTP URL",
    "e_score:\n  k:": "2: e_score.k: has no value; give it a whole number",
    "e_score: {k: [1]}": "1: e_score.k: must be a whole number, at least 1 and at most 64, not a",
    "kafka: {group_id: {a}}": "put text that starts with { in quotes",
    "e_score: {k: 2.5}": "1: e_score.k: must be a whole number",
    "e_score: {k: 65}": "1: e_score.k: must be a whole number, at least 1 and at most 64",
    "e_score: {k: '${SECRET}'}": "1: e_score.k: must be a whole number",
    "grubbs:\n  alpha: 0,05": "above 0 and below 1; write it with a decimal point",
    "running: {channel: a, above: nan}": "1: running.above: must be a number",
    "alerts: {sensors: maybe}": "1: alerts.sensors: must be true or false",
    "grubbs: {sides: 3}": "1: grubbs.sides: must be 1 or 2",
    "grid: {period: 10}": "1: grid.period: '10' is not a duration; write it like 250ms",
    "grid: {period: '${SECRET}'}": "1: grid.period: ${SECRET} is not a duration",
    "grid: {period: 9999999999999d}": "1: grid.period: 9999999999999d is too long",
    "windows: {test: -5}": "1: windows.test: '-5' is not a span; write rows, like 120, or",
    "windows: {test: 0}": "1: windows.test: '0' is not a span",
    "files: {zone: Berlin}": "'Berlin' is not a time zone; did you mean Europe/Berlin",
    "files: {zone: Mars}": "1: files.zone: 'Mars' is not a time zone; use an IANA name",
    "files: {encoding: ansii}": "1: files: 'ansii' is not a text encoding",
    "files: {time_format: dd.MM.yyyy}": "1: files: 'dd.MM.yyyy' is not a time format",
    "files: {period: 0s}": "1: files: period must be longer than zero",
    "state: {directory: ~nobody-at-all/x}": "1: state.directory: names an unknown user's home",
    "assets:\n  p:\n    e_score: {perplexity: 5}": "3: assets.p.e_score: perplexity must be below",
    "http:\n  token: ${UNSET}": "2: http.token: the environment variable UNSET is empty or not set",
    "http:\n  token: ${EMPTY}": "2: http.token: the environment variable EMPTY is empty or not set",
    f"http:\n  token: ${{{SECRET}": "2: http.token: has a malformed placeholder",
    "http:\n  token: ${file:absent}": "absent: No such file or directory; check its path",
    "http:\n  token: ${file:blank}": "blank is empty, too long or not UTF-8",
    f"http:\n  token: !{SECRET}": "2: http.token: starts with !",
    f"http:\n  token: *{SECRET}": "2: not valid YAML: a value starts with a character that YAML",
    f"http:\n  token: '{SECRET}\n\n": "2: not valid YAML: a quotation mark that is never closed",
    f"http:\n  token: a: {SECRET}": "2: not valid YAML: an unexpected colon",
    f"http:\n  listen: a\n  token:{SECRET}\n": "3: not valid YAML: no key; write `key: value`",
    "http:\n  token:\xa0a": "2: a no-break space",
    "http:\n\xa0\xa0token: a": "2: a no-break space",
    "http:\n\ttoken: a": "2: not valid YAML: a tab; indent with spaces",
    "```yaml\nhttp: {}\n```": "1: not valid YAML: a backtick; remove the code fence",
    'state: {directory: "C:\\state"}': "1: not valid YAML: a backslash inside double quotes",
    "kafka:\n  bootstrap_servers: [${A}]": "2: not valid YAML: a malformed [...] or {...}",
    "http: {}\n---\nhttp: {}": "2: not valid YAML: a second document",
    "http:\n    token: a\n  listen: b": "3: not valid YAML: inconsistent indentation",
    b"# K\xfchlung": " the file is not UTF-8 text",
    "a: " + "[" * 600: " the YAML is nested too deeply",
    "&a {<<: *a}": " the YAML is nested too deeply, or has a recursive merge",
    "#" * (MAX_CONFIG_BYTES + 1): " over 2,097,152 bytes",
    EXCESSIVE_ALIASES: "over 200,000 values",
}


@pytest.mark.parametrize(
    ("text", "message"), ERRORS_BY_CONFIG.items(), ids=ERRORS_BY_CONFIG.values()
)
def test_each_error_is_one_line_without_secrets(load_text, text, message):
    with pytest.raises(InputError) as error_info:
        load_text(text)
    actual = str(error_info.value)
    assert message in actual.partition("plant.yaml:")[2]
    assert actual.isprintable()
    assert SECRET not in actual


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file or directory; give the path"):
        load_config(tmp_path / "absent.yaml")


def test_command_line_options_override_and_are_checked():
    files = apply_overrides(FileSettings(sort=True), {"period": "2m", "decimal": ","})
    assert (files.period.seconds, files.decimal, files.sort) == (120, ",", True)
    with pytest.raises(InputError, match="--time-format: 'x' is not a time format"):
        apply_overrides(files, {"time_format": "x"})


YAML_TOKENS = [
    *("kafka", "topics", "name", "receivers", "type", "slack", "url", "assets", "windows", "test"),
    *(": ", ": ", ":\n  ", "\n", "\n  ", "- ", "[", "]", "{", "}", ", ", "&a ", "*a", "<<", "~"),
    *("1", "${SECRET}", "'", "!!binary ", "!!set ", "? ", "|"),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.lists(st.sampled_from(YAML_TOKENS), max_size=14))
def test_any_text_is_loaded_or_rejected(load_text, tokens):
    try:
        actual = repr(load_text("".join(tokens)).receivers)
    except InputError as error:
        actual = str(error)
    assert actual.isprintable()
    assert SECRET not in actual
