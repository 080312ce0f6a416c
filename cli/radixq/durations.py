"""Lengths of time as people type them, such as 90s, 1h30m or 2 days."""

import re
from datetime import timedelta

import typer

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_TERM = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)")
_LONGEST = timedelta(days=3650)


def parse_duration(text: str) -> timedelta:
    if text.strip() == "0":
        return timedelta()
    terms, rest = _TERM.findall(text.lower()), _TERM.sub("", text.lower())
    if not terms or rest.strip() or any(unit not in _UNITS for _, unit in terms):
        raise typer.BadParameter("give a number and a unit, such as 90s, 30m, 1h or 7d.")
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in terms)
    if seconds > _LONGEST.total_seconds():
        raise typer.BadParameter(f"the most is {_LONGEST.days}d.")
    return timedelta(seconds=seconds)
