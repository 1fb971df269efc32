"""Splits a tag's name into words and ids, such as `Supply` and `RTU-3`."""

import re
from typing import NamedTuple

# Capitalized words, runs of capitals, words in any other script, and numbers.
PIECE = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![^\W\d_A-Z])|\d+")
# A number after one of these identifies a sensor, not a machine.
QUANTITY = re.compile(
    r"(?i)te?mp(erature)?|press(ure)?|flow|speed|current|amps?|volt(age|s)?|power|level|"
    r"vib(ration)?|humidity|torque|phase|co|[ad][iov]"
)
ID_SEPARATORS = ("", "-", "_", " ", "#")


class Token(NamedTuple):
    start: int
    stop: int
    is_id: bool


def is_id_piece(piece: re.Match[str]) -> bool:
    """Whether a match of PIECE is a number, or a lone capital that no number follows."""
    text, following = piece[0], piece.string[piece.end() : piece.end() + 1]
    return text.isdigit() or (len(text) == 1 and text.isupper() and not following.isdigit())


def tokenize_name(name: str) -> list[Token]:
    """An id includes the word just before it."""
    tokens: list[Token] = []
    for piece in PIECE.finditer(name):
        is_id = is_id_piece(piece)
        previous = tokens[-1] if tokens else None
        is_joined = previous and name[previous.stop : piece.start()] in ID_SEPARATORS
        if is_id and is_joined and previous and not previous.is_id:
            is_quantity = QUANTITY.fullmatch(name, previous.start, previous.stop)
            tokens[-1] = Token(previous.start, piece.end(), not is_quantity)
        else:
            tokens.append(Token(*piece.span(), is_id))
    return tokens


def list_words(name: str) -> list[str]:
    return [piece.lower() for piece in PIECE.findall(name)]
