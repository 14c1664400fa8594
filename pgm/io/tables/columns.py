"""The type of each column: numbers, booleans or labels, as its cells, the user or a fitted model say."""

import functools
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from pgm.core.errors import InputError, listing, warn
from pgm.core.wording import Message, sentences

from .numbers import (
    ANY_NUMBER,
    EITHER_WAY,
    NUMBER,
    fits,
    in_ascii,
    is_dressed_up,
    marks_that_fit,
    values_of,
    without_unit,
)
from .options import Options, option
from .sheet import Sheet, as_text, cell_text, label_key, tidy

_GAPS_AMONG_NUMBERS = ["NULL", "null", "Null", "na", "N/a", "NAN"]
_NOT_PLAIN = ", which is not a plain number. Write the column's numbers in the form -1234.5"
_AMONG_NUMBERS = (
    " among numbers. Correct it; or pass {@gaps=} if it marks a gap, or {@categorical=} if the numbers are labels."
)
_WITH_UNIT = (
    ", a number with a unit. Pass {@numeric=} to read the numbers as they stand, without it, or {@categorical=} if "
    "they are labels."
)
_TWO_SPELLINGS = (
    ", and elsewhere {usual!r}. Pass {@spellings='merge'} if they are one label, or {@spellings='keep'} if they are "
    "two."
)
_OTHER_MARK = (
    ", which is no number where the decimal mark is {mark!r}. Correct it, or pass {@categorical=} if the column holds "
    "labels."
)
_LIKE_A_CODE = (
    ", and is read as numbers, which forget how they were written. Pass {@categorical=} if they are codes, or "
    "{@numeric=} if they are numbers."
)
_LONG_CODE = "-?[0-9]{16,}"  # a hash may have a sign
_TRUTHS = {"true": True, "false": False}


class Columns:
    """Each method takes a column's position, and gives it with the lines of the file as its index."""

    def __init__(self, sheet: Sheet, options: Options) -> None:
        self.sheet, self.options = sheet, options

    def infer(self, j: int) -> pd.Series:
        if isinstance(self.sheet.columns[j].dtype, pd.CategoricalDtype):
            return self._stored_categories(j)
        if self._is_typed(j):
            return self.numeric(j)
        text = self._text(j)
        if len(text) and fits(text, "(?i:true|false)").all():
            truths = self._spread(j, text.str.lower().map(_TRUTHS), "boolean")
            return truths if truths.hasnans else truths.astype(bool)
        if len(text) and _are_words(text):
            return self._labels(j, text)
        digits = _digits(text)
        is_number = fits(digits, ANY_NUMBER)
        if is_number.all() and (len(digits) or not len(text)):
            return self._numbers_or_codes(j, digits)
        words, numbers = text[digits.index[~is_number]], digits[is_number]
        if len(numbers) and (len(numbers) >= len(words) or numbers.nunique() > words.nunique()):
            raise self._refusal(j, words, "mixed types", _AMONG_NUMBERS)
        if (bare := without_unit(digits)) is not None and (bare.nunique() > 2 or bare.str.contains("[.,]").any()):
            raise self._refusal(j, words, "number with a unit", _WITH_UNIT)
        if is_dressed_up(digits[~is_number]):
            raise self._refusal(j, words, "not a plain number", _NOT_PLAIN + ", or pass {@categorical=} for labels.")
        return self._labels(j, text)

    def numeric(self, j: int) -> pd.Series:
        if self._is_typed(j):
            return _narrowed(self.sheet.columns[j].astype(float))
        digits = _digits(text := self._text(j))
        if len(words := text[digits.index[~fits(digits, ANY_NUMBER)]]) == 0:
            return self._numbers(j, digits)
        if (bare := without_unit(digits)) is not None and j in self.sheet.positions(self.options.numeric):
            return self._numbers(j, bare)
        if bare is None and is_dressed_up(digits[words.index]):
            raise self._refusal(j, words, "not a plain number", _NOT_PLAIN + ".")
        remedy = (
            "{@gaps=} if it marks a gap." if bare is None else "{@numeric=} to read the numbers without their unit."
        )
        raise self._refusal(j, words, "not a number", ", but must hold numbers. Correct it, or pass " + remedy)

    def categorical(self, j: int) -> pd.Series:
        """Plain whole numbers stay numbers, so that they sort as such. Other labels stay as they are written."""
        if isinstance(self.sheet.columns[j].dtype, pd.CategoricalDtype):
            return self._stored_categories(j)
        text = self._text(j)
        if fits(text, r"-?(?:0|[1-9][0-9]{0,14})(?:\.0)?").all():
            labels = pd.Series(values_of(text, ".").astype(np.int64), text.index)
        else:
            labels = self._spelled_once(j, text).astype(object)
        return self._spread(j, labels, "category")

    def among(self, j: int, levels: Sequence[Hashable]) -> pd.Series:
        """Each cell as the level of a model that it spells. The model deals with those that spell none."""
        written = {tidy(cell_text(level)): level for level in levels}
        written |= {level: level for level in levels if level in written}  # "a" before "a ", if the model has both
        text = self._text(j, not_gaps=list(written))
        others = in_ascii(text[~text.isin(list(written))].drop_duplicates())
        by_value = {level: level for level in levels if isinstance(level, int | float)}
        digits = others[fits(others, ANY_NUMBER) & bool(by_value)]
        values = dict(zip(text[digits.index], values_of(digits, self._decimal_mark(j, digits)).tolist(), strict=True))
        found = dict(written)
        for cell in text[others.index]:
            value = values.get(cell, _TRUTHS.get(cell.lower()))
            found[cell] = by_value[value] if value in by_value else self._alike(j, cell, written)
        return self._spread(j, pd.Series([found[cell] for cell in text], text.index, dtype=object), object)

    def _numbers_or_codes(self, j: int, digits: pd.Series) -> pd.Series:
        """Codes show in digits that a number would lose. One sign of them is a doubt, and two settle it."""
        if len(codes := digits[fits(digits, f"0[0-9]+|{_LONG_CODE}")]):
            sign = "-?" if fits(codes, _LONG_CODE).any() else ""
            if fits(digits, sign + "[0-9]+").all():
                return self.categorical(j)
        if self._stores_fractions(j) or not fits(digits, "[0-9]+(?:[.,][0-9]+|E[0-9]+)?").all():
            return self._numbers(j, digits)
        distinct = digits.drop_duplicates()
        zero_ended = distinct[fits(distinct, "[0-9]+[.,][0-9]+0")]
        twins = zero_ended[zero_ended.str.replace("([.,][0-9]+?)0+$", r"\1", regex=True).isin(distinct)]
        padded = distinct[fits(distinct, "0[0-9].*|[0-9]{2,}E[0-9]+")]
        if len(twins) and len(padded):
            return self.categorical(j)
        numbers = self._numbers(j, digits)
        if len(doubtful := twins if len(twins) else padded):
            warn(self._about(j, doubtful, "codes", _LIKE_A_CODE))
        return numbers

    def _stored_categories(self, j: int) -> pd.Series:
        """Parquet's own, less any that the user says is a gap."""
        column = self.sheet.columns[j]
        marks = [level for level in column.cat.categories if cell_text(level) in self.options.gaps]
        return column.cat.remove_categories(marks) if marks else column

    def _labels(self, j: int, text: pd.Series) -> pd.Series:
        return self._spread(j, self._spelled_once(j, text), object).infer_objects()

    def _alike(self, j: int, cell: str, written: dict[str, Hashable]) -> Hashable:
        alike = {level for text, level in written.items() if label_key(text) == label_key(cell)}
        if len(alike) != 1 or self.options.spellings == "keep":
            return cell
        if self.options.spellings is None:
            template = (
                "Column {column!r} has {cell!r}, which is read as the model's {level}. Pass {@spellings='keep'} if it "
                "is another label."
            )
            warn(Message(template, "two spellings", column=self.sheet.names[j], cell=cell, level=listing(alike)))
        return alike.pop()

    def _spelled_once(self, j: int, text: pd.Series) -> pd.Series:
        if self.options.spellings == "keep":
            return text
        usual: dict[str, str] = {}
        counts = text.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        merged = {label: usual.setdefault(label_key(label), label) for label in counts.index}
        if len(usual) == len(merged):
            return text
        if self.options.spellings == "merge":
            return text.map(merged)
        rare = text[~text.isin(list(usual.values()))]
        raise self._refusal(j, rare, "two spellings", _TWO_SPELLINGS, usual=merged[rare.iloc[0]])

    def _numbers(self, j: int, digits: pd.Series) -> pd.Series:
        mark = self._decimal_mark(j, digits)
        values, gaps = pd.Series(values_of(digits, mark), digits.index), pd.Series(self.options.gaps, dtype="string")
        gap_values = values_of(gaps[fits(gaps, NUMBER[mark])], mark)  # -99 may be written -99.0
        return _narrowed(self._spread(j, values[~values.isin(gap_values)], float))

    def _decimal_mark(self, j: int, digits: pd.Series) -> str:
        """From the user; else from the column's own cells; else from the file's other columns."""
        stated = "." if self._stores_fractions(j) else self.options.decimal
        marks = [mark for mark in marks_that_fit(digits) if stated in (None, mark)]
        if not marks:
            mark = stated or max(NUMBER, key=lambda mark: fits(digits, NUMBER[mark]).sum())
            raise self._refusal(j, digits[~fits(digits, NUMBER[mark])], "decimal mark", _OTHER_MARK, mark=mark)
        if len(marks) > 1:
            if len(open_cells := digits[fits(digits, EITHER_WAY)]) == 0:
                return marks[0]
            marks = [self._mark_from_context(j, digits, open_cells)]
        self.sheet.marks_read.add(marks[0])
        return marks[0]

    def _mark_from_context(self, j: int, digits: pd.Series, open_cells: pd.Series) -> str:
        """For a column that either mark fits. The file and the training table must point to one between them."""
        usual, trained, marks = self.sheet.usual_mark, self.sheet.training_marks, self._marks_elsewhere
        pointed = open_cells.str.contains(".", regex=False)
        if not marks and ((usual == "." and pointed.all()) or (usual == "," and trained)):
            marks = {usual}
        # 3.750 beside a bare 950 is not how decimals are written, whatever the rest of the file does.
        padded = open_cells[pointed].str.endswith("0").any() and fits(digits, "[+-]?[1-9][0-9]{1,2}").any()
        if len(marks) == 1 and trained <= marks and not (padded and "." in marks):
            return next(iter(marks))
        readings = (
            sentences([option("decimal", mark), f"for {values_of(open_cells.iloc[:1], mark)[0]:g}"]) for mark in NUMBER
        )
        history = ", and the training table had decimal commas" * bool(trained)
        fault = ", which can be read in two ways{history}. Pass {either}."
        raise self._refusal(j, open_cells, "decimal mark", fault, history=history, either=sentences(readings, " or "))

    @functools.cached_property
    def _marks_elsewhere(self) -> set[str]:
        """The decimal marks that some column of the file leaves no doubt about."""
        written = (j for j in range(len(self.sheet.names)) if not self._stores_fractions(j))
        fitting = (marks_that_fit(_digits(self._text(j))) for j in written)
        return {marks[0] for marks in fitting if len(marks) == 1}

    def _text(self, j: int, not_gaps: Sequence[str] = ()) -> pd.Series:
        """The cells that are not gaps."""
        text = as_text(self.sheet.columns[j])
        return text[~text.isin([mark for mark in self.options.gap_marks if mark not in not_gaps or not mark])]

    def _is_typed(self, j: int) -> bool:
        """Parquet's numbers need no reading, unless one of them may mark a gap, or is as long as only codes are."""
        column = self.sheet.columns[j]
        is_short = column.dtype.kind in "iu" and not (column.astype(float).abs() >= 1e15).any()
        return (is_short or column.dtype.kind == "f") and not self.options.gaps

    def _stores_fractions(self, j: int) -> bool:
        """The numbers of a workbook, Parquet or JSON have no decimal mark until they are turned to text here."""
        cells = self.sheet.columns[j]
        if pd.api.types.infer_dtype(cells) == "string":
            return False
        return any(isinstance(cell, float | Decimal) for cell in cells.dropna())

    def _spread(self, j: int, values: pd.Series, dtype: str | type) -> pd.Series:
        return values.astype(dtype).reindex(self.sheet.columns[j].index)

    def _refusal(self, j: int, cells: pd.Series, cause: str, fault: str, **facts: object) -> InputError:
        return InputError(self._about(j, cells, cause, fault, **facts))

    def _about(self, j: int, cells: pd.Series, cause: str, fault: str, **facts: object) -> Message:
        """Of the first of these cells. ``fault`` ends the template, and may offer three of the keywords."""
        name, cell = self.sheet.names[j], cells.iloc[0]
        facts |= {"gaps": [cell], "numeric": [name], "categorical": [name]}
        template = "Column {column!r} has {cell!r} on line {row}" + fault
        return Message(template, cause, column=name, row=cells.index[0], cell=cell[:60], **facts)


def _are_words(text: pd.Series) -> bool:
    """No cell could be a number, however it is written, so the search for those can be spared."""
    return not text.drop_duplicates().str.contains("[0-9]|[^ -~]|[Ii]nf").any()


def _digits(text: pd.Series) -> pd.Series:
    return in_ascii(text[~text.isin(_GAPS_AMONG_NUMBERS)])


def _narrowed(values: pd.Series) -> pd.Series:
    """Integers if all are whole, however they were written."""
    return values.astype(np.int64) if (values.abs() < 2**53).all() and (values % 1 == 0).all() else values
