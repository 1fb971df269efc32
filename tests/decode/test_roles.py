"""The roles that column and field names have."""

import unicodedata

import pytest

from monitor.decode.roles import Role, find_by_role, has_role, normalize_name


def to_full_width(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in text)


@pytest.mark.parametrize(
    ("name", "expected", "role"),
    [
        (to_full_width("TimeStamp"), "timestamp", Role.TIME),
        (to_full_width("Value(kPa)"), "value", Role.VALUE),
        (unicodedata.normalize("NFD", "Qualität"), "qualität", Role.QUALITY),
        ("Con\N{LATIN SMALL LIGATURE FI}dence", "confidence", Role.CONFIDENCE),
    ],
)
def test_a_name_has_the_role_of_its_nfkc_form(name, expected, role):
    assert normalize_name(name) == expected
    assert has_role(name, role)


def test_names_are_ordered_by_role_and_then_by_likelihood():
    names = ["flow", "t", "Date", "Time Stamp [UTC]"]
    assert find_by_role(names, Role.TIME, Role.TIME_HINT) == ["Time Stamp [UTC]", "Date", "t"]
