"""Numbers as they are written with a decimal point or a decimal comma. The patterns suit both Python and Arrow."""

import re
import unicodedata

import numpy as np
import pandas as pd

OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = r"(?:[+-]?[1-9][0-9]{0,2}[.,][0-9]{3})"  # 1,234 has a different value under each mark
_MOST_LABELS = 20  # such as 1st and 12b
_LOOKALIKES = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_UNIT = r"([$€£¥₹]?) ?([+-]?[0-9](?:[0-9.,' ]*[0-9])?) ?([^0-9.,+\- ][^0-9]{0,11}[23]?|)"


def _pattern(mark: str) -> str:
    group = f"[ '{OTHER_MARK[mark]}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    digits = f"(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"(?:[+-]?(?:(?:{digits})(?:[eE][+-]?[0-9]+)?|[Ii]nf(?:inity)?))"


NUMBER = {mark: _pattern(mark) for mark in OTHER_MARK}
ANY_NUMBER = f"(?:{NUMBER['.']}|{NUMBER[',']})"


def is_number(text: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, _in_ascii(text)))


def fits(text: pd.Series, pattern: str) -> pd.Series:
    return text.str.fullmatch(pattern).astype(bool)


def in_ascii(text: pd.Series) -> pd.Series:
    """Typographic minus signs, narrow spaces and full-width digits become the plain ones."""
    if not text.str.contains("[^ -~]").any():
        return text
    return text.map({cell: _in_ascii(cell) for cell in text.unique()}).astype(text.dtype)


def marks_that_fit(text: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark, pattern in NUMBER.items() if fits(text, pattern).all()]


def values_of(text: pd.Series, mark: str) -> np.ndarray:
    digits = text.str.replace(f"[ '{OTHER_MARK[mark]}]", "", regex=True).str.replace(",", ".", regex=False)
    return digits.to_numpy(object).astype(float)


def without_unit(text: pd.Series) -> pd.Series | None:
    """The numbers in cells such as ``12 kg``, ``$5`` or ``40%``, if every cell is one and they share their unit."""
    if not fits(text, _UNIT).all():
        return None
    parts = text.str.extract(f"^{_UNIT}$").fillna("")
    units = set(zip(parts[0], parts[2], strict=True)) - {("", "")}
    return parts[1] if len(units) == 1 and fits(parts[1], ANY_NUMBER).all() else None


def is_dressed_up(text: pd.Series) -> bool:
    """Whether most cells are numbers with signs or units that no label has: (5), 5-, <0.5, or very many such."""
    if fits(text, rf"(?:\({ANY_NUMBER}\)|{ANY_NUMBER}-)").mean() > 0.5:
        return text.nunique() > 2
    return fits(text, f"[^0-9A-Za-z]{{0,3}}{ANY_NUMBER}[^0-9]{{0,12}}").mean() > 0.5 and (
        text.nunique() > _MOST_LABELS or (text.nunique() > 2 and text.str.contains("[0-9][.,][0-9]").mean() > 0.5)
    )


def _in_ascii(text: str) -> str:
    # Superscripts stay as they are: 10² is not 102.
    plain = (char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char) for char in text)
    return "".join(plain).translate(_LOOKALIKES)
