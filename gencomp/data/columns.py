"""One column's cells as values or numbers, and the questions that they leave open."""

import re
from collections import Counter
from functools import cached_property

import numpy as np

from gencomp.common.settings import InputError
from gencomp.data.cells import is_yes_or_no, loosely, number, truth, value_of
from gencomp.data.messages import quoted, setting
from gencomp.data.table import Table
from gencomp.rows.schema import Variable

FEW, SMALL = 12, 20  # whole numbers are categories if there are so few, and none is larger
RARE = 0.05
SPREADSHEET_ERRORS = (
    "#VALUE!",
    "#DIV/0!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
)
WITH_UNIT = re.compile(
    r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]|-?[\d.,]+ \w{1,3}|\d+([ '\xa0]\d{3})+.*"
)
_NINES = [9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9997, 9998, 9999, 99999, 999999, 999.9]
MISSING_CODES = np.array([-1, -7, -8, *_NINES, *(-code for code in _NINES)])


class Column:
    """The cells of a table's column that are not gaps."""

    def __init__(
        self,
        table: Table,
        place: int,
        missing: tuple[str, ...] = (),
        variable: Variable | None = None,
    ) -> None:
        """`variable` is what a trained model takes the column for."""
        name = variable.column if variable else None
        self.known_decimal = variable.decimal if variable else None
        self.table, self.place, self.name = table, place, name or table.names[place]
        held, counts = table.tallies[place]
        gaps = table.cells.missing[held]
        if missing:
            gaps |= table.cells.matching(missing)[held]
        self.held, self.counts = held[~gaps], counts[~gaps]

    @cached_property
    def texts(self) -> list[str]:
        return self.table.cells.texts(self.held)

    @cached_property
    def _readings(self) -> dict[str, np.ndarray]:
        """The cells as numbers, under each decimal mark that makes the most of them numbers."""
        cells, dialect = self.table.cells, self.table.dialect
        is_text = self.table.dtypes[self.place] == "str"
        may_have_commas = cells.has_commas or dialect.separator == ";" or self.known_decimal == ","
        if dialect.decimal or not (is_text and may_have_commas):
            mark = dialect.decimal if dialect.decimal and is_text else "."
            return {mark: cells.numbers(mark)[self.held]}
        point, comma = (cells.numbers(mark)[self.held] for mark in ".,")
        lead = np.isnan(comma).sum() - np.isnan(point).sum()
        if lead or np.array_equal(point, comma, equal_nan=True):
            return {",": comma} if lead < 0 else {".": point}
        return {".": point, ",": comma}

    @property
    def numbers(self) -> np.ndarray:
        """NaN for a word. Where the decimal mark is in doubt, these serve to tell kinds only."""
        return self._readings.get(",", self._readings.get("."))  # type: ignore[return-value]

    @property
    def has_decimal_commas(self) -> bool:
        return list(self._readings) == [","]

    def reals(self, usual_decimal: str | None) -> tuple[np.ndarray, str]:
        """The numbers and their decimal mark. `usual_decimal` is that of other columns."""
        readings = self._readings
        if np.isnan(self.numbers).any():
            raise self.odd_cell(np.isnan(self.numbers), "where a number is expected")
        if len(readings) == 1:
            return self.numbers, next(iter(readings))
        first = int((readings["."] != readings[","]).argmax())
        mark = "," if "," in self.texts[first] else "."
        if self.table.dialect.separator == ";" and (mark == "," or not self.known_decimal):
            usual_decimal = ","
        if mark != (usual_decimal or self.known_decimal or "."):
            raise InputError(
                f"{self.holding(first)}, which may be {readings['.'][first]:g} or "
                f"{readings[','][first]:g}. Set data.decimal=. or data.decimal=,"
            )
        return readings[mark], mark

    def values(self, merge_spellings: bool | None) -> tuple[str, ...]:
        """In their commonest spellings: no before yes, numbers by size, words by alphabet."""
        texts = self.texts
        key = truth if is_yes_or_no(texts) else loosely if merge_spellings else value_of
        spellings: dict[object, str] = {}
        for place in np.argsort(-self.counts, kind="stable"):
            spellings.setdefault(key(texts[place]), texts[place])
        if key is truth:
            return spellings[0], spellings[1]
        if merge_spellings is None and len(set(map(loosely, texts))) < len(spellings):
            self._ask_about_spellings()
        return tuple(
            sorted(spellings.values(), key=lambda text: (number(text) or 0, text.casefold(), text))
        )

    def _ask_about_spellings(self) -> None:
        """Case tells alleles apart (A and a, AaBb and aabb), but in a word it may be a slip."""
        groups: dict[str, Counter[str]] = {}
        for text, count in zip(self.texts, self.counts.tolist(), strict=True):
            groups.setdefault(loosely(text), Counter())[value_of(text)] += count
        for group in (group for group in groups.values() if len(group) > 1):
            (usual, _), *_, (odd, count) = group.most_common()
            is_short = max(map(len, group)) <= 2 and (
                len(groups) == 1 or count > RARE * group.total()
            )
            if not is_short and not any(re.search("[a-z][A-Z]", text) for text in group):
                raise InputError(
                    f"{self.holding([*map(value_of, self.texts)].index(odd))} beside "
                    f"{quoted(usual)}. Set data.merge_spellings=true if they are one value, or "
                    "false to keep them apart."
                )

    @property
    def are_small_and_whole(self) -> bool:
        numbers = self.numbers[~np.isnan(self.numbers)]
        return (
            bool(((numbers % 1 == 0) & (abs(numbers) <= SMALL)).all()) and len(set(numbers)) <= FEW
        )

    def refuse_errors(self) -> None:
        if (errors := self.table.cells.matching(SPREADSHEET_ERRORS)[self.held]).any():
            raise self.odd_cell(errors, "which is a spreadsheet's error")

    def refuse_marks(self) -> None:
        """Stata and SAS write . or .a for a gap, and Python None."""
        marks = np.array([bool(re.fullmatch(r"\.[a-z]?", text)) for text in self.texts], bool)
        if "None" in self.texts and is_yes_or_no(set(self.texts) - {"None"}):
            marks = np.array(self.texts) == "None"
        if marks.any() and len(marks) > 2:
            raise self.odd_cell(marks, "which may be no value", setting("categorical", self.name))

    def refuse_codes(self) -> None:
        """Some texts parse as numbers, and are none: 02134, or the choices "1,2" in a CSV file."""
        texts = (
            self.table.cells.texts(self.held[: 2 * FEW])
            if self.table.dtypes[self.place] == "str"
            else []
        )
        are_choices = self.table.dialect.separator == "," and len(self.held) <= FEW
        pattern = r"0\d+|\d,\d" if are_choices else r"0\d+"
        if codes := [place for place, text in enumerate(texts) if re.fullmatch(pattern, text)]:
            raise InputError(
                f"{self.holding(codes[0])}, which may be a code. Set "
                f"{setting('categorical', self.name)}, or {setting('real', self.name)}."
            )

    def refuse_words_among_numbers(self) -> None:
        """'5 or more' is a category among 1 to 4. One 'n.d.' among heights is not."""
        words = np.isnan(self.numbers)
        if words.all() and len(words) > FEW and all(map(WITH_UNIT.fullmatch, self.texts)):
            raise InputError(
                f"{self.holding(0)}. Write numbers without units or blanks, or set "
                f"{setting('categorical', self.name)} or {setting('ignore', self.name)}."
            )
        if words.all() or not words.any() or is_yes_or_no(self.texts):
            return
        share = self.counts[words] / self.counts.sum()
        if self.are_small_and_whole or words.sum() >= (~words).sum():
            texts = np.array(self.texts, object)[words]
            marks = any(not any(map(str.isalnum, text)) for text in texts)
            if share.sum() > 0.5 or not (marks or share.min() <= RARE):
                return
        raise self.odd_cell(words, "among numbers", setting("categorical", self.name))

    def refuse_missing_codes(self) -> None:
        """Surveys write -99 or 9 for no answer, far from the answers."""
        numbers = self.numbers
        if (
            len(numbers) < 2
            or np.isnan(numbers).any()
            or (len(numbers) == 2 and abs(numbers).max() < 77)
        ):
            return
        codes = np.isin(numbers, MISSING_CODES)
        if len(numbers) == 3 and not (numbers % 1).any():
            codes |= self.counts <= 0.01 * self.counts.sum()
        if codes.all() or not codes.any():
            return
        low, high = numbers[~codes].min(), numbers[~codes].max()
        reach = max(2, high - low)
        far = (numbers >= high + reach) | (numbers <= low - reach)
        far |= (numbers < min(0, low - 1)) & (low >= 0)
        if far.any():
            kind = "categorical" if len(numbers) <= FEW else "real"
            why = f"far from its other values, {low:g} to {high:g}"
            raise self.odd_cell(far, why, setting(kind, self.name))

    def holding(self, place: int) -> str:
        cell = self.held[place]
        text = quoted(self.table.cells.texts([cell])[0])
        return f"Column {quoted(self.name)} holds {text} ({self.table.where(self.place, cell)})"

    def odd_cell(self, odd: np.ndarray, why: str, otherwise: str = "") -> InputError:
        texts = self.table.cells.texts(self.held[odd][:4])
        as_gaps = f"{setting(f'missing.{self.name}', *texts)} if that marks a gap"
        as_values = f", or {otherwise} to keep it" if otherwise else ""
        return InputError(f"{self.holding(int(odd.argmax()))}, {why}. Set {as_gaps}{as_values}.")
