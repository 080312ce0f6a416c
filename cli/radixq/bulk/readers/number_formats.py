"""A workbook's numbers and dates as their sheet shows them, but never rounded.

Dates are in ISO form, since the order of day and month depends on who opens the workbook.
"""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from radixq.bulk.cells import Formatted

# Quoted text, an escaped character, a currency, then what shows nothing, then any other character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
_DIGIT = "\0"  # stands for a 0 of the format, among literal text


class _Format(NamedTuple):
    before: str
    digits: str  # such as #,##0.00
    after: str
    mask: str  # the whole format, if its digits are all zeros
    is_percent: bool


def shown(value: Any, number_format: str) -> Any:
    if not isinstance(value, int | float):
        return _moment(value, number_format)
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # as Excel keeps them
    if not number.is_finite():
        return value
    is_whole = number == number.to_integral_value()
    if (format := _parse(number_format)) is None:
        return int(number) if is_whole else Formatted(value, number_format, f"{number:f}")
    if format.mask.count(_DIGIT) > 1 and is_whole and number >= 0:
        return _code(str(int(number)), format.mask)
    whole, _, decimals = format.digits.partition(".")
    size = (abs(number) * (100 if format.is_percent else 1)).normalize()
    places = max(decimals.count("0"), -int(size.as_tuple().exponent))
    digits = f"{size:{',' * (',' in whole)}.{places}f}"
    text = f"{'-' * (number < 0)}{format.before}{digits}{format.after}"
    return Formatted(int(number) if is_whole else value, number_format, text.strip())


def _code(digits: str, mask: str) -> str:
    """A format such as 00000 or 000-0000 makes a postcode or an id, which is text."""
    places = mask.count(_DIGIT)
    digits = digits.zfill(places)
    surplus = len(digits) - places
    pieces = iter([digits[: surplus + 1], *digits[surplus + 1 :]])
    return "".join(next(pieces) if character == _DIGIT else character for character in mask)


def _moment(value: Any, number_format: str) -> Formatted:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        text = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        return Formatted(value, number_format, text)
    is_day = isinstance(value, datetime) and value.time() == time()
    has_clock = "h" in number_format.lower()
    return Formatted(value, number_format, str(value.date() if is_day and not has_clock else value))


@lru_cache(maxsize=1024)
def _parse(number_format: str) -> _Format | None:
    """The format for positive numbers. None for General, fractions and exponents."""
    before = digits = after = mask = symbols = ""
    for *literals, symbol in _TOKEN.findall(number_format):
        if symbol == ";":
            break
        symbols += symbol
        text = "".join(literals) + symbol
        mask += _DIGIT if symbol == "0" else text
        if symbol and symbol in "0#?,.":
            digits, after = digits + symbol, ""
        elif digits:
            after += text
        else:
            before += text
    if not digits or digits.endswith(",") or re.search("General|[Ee][+-]|/", symbols):
        return None
    is_code = not digits.strip("0") and "%" not in symbols
    return _Format(before.lstrip(), digits, after, mask if is_code else "", "%" in symbols)
