"""When two spellings are the same word: in cells, and in column names."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from nearkin.tables.messages import listed, quoted

# Colour codes, control characters that are not spacing, and marks of no width.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\u200e\u200f\ufeff]")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0{1,2}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
# So many letters in both cases are no accident of typing, as M and m with F and f would be.
_ALPHABET = 8

# These never name a thing. The wider set may: NA is Namibia, and None can be a diagnosis.
BLANKS = frozenset(
    ["", "?", "#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!", "\\n"]
)
PLACEHOLDERS = BLANKS | {
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "nil", "none", "missing", "unknown"),
    *("-", "--", "---", ".", "..", "...", "inf", "-inf", "+inf", "infinity", "-infinity"),
}


def fold(text: str, *, cased: bool = False) -> str:
    """Drop the differences of padding, letter case, Unicode form and typography."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).translate(_TYPOGRAPHY)
    return " ".join((text if cased else text.casefold()).split())


def key_of(cell: object, *, cased: bool = False) -> str:
    """Give the text by which a category is known, or "" for a blank. 3, 3.0 and "3" agree."""
    if cell is None or cell != cell:
        return ""
    key = fold(str(cell), cased=cased)
    if whole := _WHOLE_WITH_POINT.fullmatch(key):
        return whole[1]
    if key[-1:] == "." and key[:-1].isalpha():  # A word that was typed with a full stop.
        return key[:-1]
    return "" if key in BLANKS else key


def case_matters(texts: Sequence[str]) -> bool:
    """Recognise the codes that differ only in case: genotypes such as Aa, and the alphabet."""
    if any(len(key_of(text)) > 2 for text in texts):
        return False
    spellings = {key_of(text, cased=True) for text in texts if key_of(text)}
    words = set(map(fold, spellings))
    return len(words) == 1 < len(spellings) or len(spellings) - len(words) >= _ALPHABET


def words_of(name: str) -> list[str]:
    """Split a column name such as "PassengerId" or "Mass (g)" into lower-case words."""
    return [word.casefold() for word in _WORD.findall(unicodedata.normalize("NFKC", name))]


def loosely(name: str) -> str:
    """Give the form in which "Bill Length (mm)" and "bill_length_mm" agree."""
    return re.sub(r"[\s_.()\[\]]|(?<=\w)-(?=\w)", "", fold(name))


class Names:
    """The column names of a table, which can be looked up as people write them."""

    def __init__(self, names: Sequence[str], table: str) -> None:
        self._names, self._table = names, table
        self._exact = set(names)
        self._loose: dict[str, list[str]] = {}

    def get(self, wanted: str) -> str | None:
        """Find the one column that is meant, if there is one."""
        if wanted in self._exact:
            return wanted
        if not self._loose:
            for name in self._names:
                self._loose.setdefault(loosely(name), []).append(name)
        found = self._loose.get(loosely(wanted), [])
        if len(found) > 1:
            raise ValueError(
                f"{quoted(wanted)} could be any of {listed(found)} in {self._table}; "
                "spell it exactly"
            )
        return found[0] if found else None

    def find(self, wanted: str, others: Sequence[str] = ()) -> str:
        """Find the column, or suggest the closest that is not one of the `others` wanted."""
        found = self.get(wanted)
        if found is not None and (found == wanted or found not in others):
            return found
        taken = set(map(loosely, others))
        free = [key for key in self._loose if key not in taken]
        close = get_close_matches(loosely(wanted), free, n=1)
        if close and others:
            hint = f"if {quoted(self._loose[close[0]][0])} is meant for it, correct that name"
        elif close:
            hint = f"did you mean {quoted(self._loose[close[0]][0])}?"
        elif others:
            hint = "add it, even empty, or leave it out of the distance with --ignore"
        else:
            hint = f"its columns are {listed(self._names, 12)}"
        raise ValueError(f"{self._table} has no column {quoted(wanted)}; {hint}")
