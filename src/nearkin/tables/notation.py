"""Numbers and dates as people write them in one cell."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

_SECONDS_A_DAY = 86_400

_NUMBER = re.compile(
    r"""(?P<open>\()? (?P<sign>[-+])?\ ? (?P<money>[$€£¥₹₩₽]|r\$|us\$)?\ ? (?P<late>-)?
    (?P<digits>[.,]?\d+(?:[.,'\ ]\d+)*[.]?) (?P<exponent>e[-+]?\d+)? (?P<trailing>-)?
    (?:\ ?(?P<unit>[%$€£¥₹₩₽]|°?[^\W\d_]{1,6}(?:/[^\W\d_]{1,3})?[23]?|°))? (?(open)\))""",
    re.VERBOSE,
)


def split_number(text: str) -> tuple[str, str] | None:
    """Split folded text such as "(1.234,5)", "$3" or "7 kg" into signed digits and a unit."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    negative = match["open"] or match["sign"] == "-" or match["late"] or match["trailing"]
    digits = f"{'-' if negative else ''}{match['digits']}{match['exponent'] or ''}"
    return digits, match["money"] or match["unit"] or ""


_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES, 1) for size in (3, 4, None)}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)? (?P<mark>[-/.\ ])\ ?
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)? (?:[-/.,\ ]\ ?(?P<c>\d{4}|\d{1,2}))?
    (?:,?[\ t] (?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\ ?(?P<half>[ap]m)?
       \ ?(?:z|utc|gmt|(?P<zone>[-+]\d\d(?::?\d\d)?))?)?""",
    re.VERBOSE,
)


def days_of(moment: date) -> float:
    """Count the days since 1970. A time with no zone is taken as UTC."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / _SECONDS_A_DAY


def show_date(days: float) -> str:
    """Write days since 1970 as an ISO date, with its time unless that is midnight."""
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * _SECONDS_A_DAY))
    return moment.isoformat(" ").removesuffix(" 00:00:00").removeprefix("1970-01-01 ")


def parse_date(text: str) -> tuple[float, float] | None:
    """Read folded text such as "2024-02-01t09:30z", "1/2/24", "feb 1, 2024" or "9:30 pm".

    Give the days since 1970 if the day comes first, and if the month does; NaN if it cannot.
    """
    if ":" in text[1:3]:  # A time of day, which is counted from the first midnight.
        text = f"1970-01-01 {text}"
    if text[4:8:3] == "--":  # The commonest form, which Python reads several times as fast.
        with suppress(ValueError):
            return (days := days_of(datetime.fromisoformat(text.upper()))), days
    if not (match := _DATE.fullmatch(text)):
        return None
    a, b, c = match["a"], match["b"], match["c"]
    if c is None:  # A month alone, which must not be mistaken for a number such as 2024.10.
        if not (len(a) == 4 and len(b) == 2 and match["mark"] in "-/"):
            return None
        c = "1"
    if len(a) == 4 and a.isdigit():
        readings = [(a, b, c)] * 2
    elif len(c) == 1 or (len(c) == 2 and match["mark"] == "." and len(a + b) < 4):
        return None  # More likely a version, such as 1.2.10.
    else:
        year = c if len(c) == 4 else ("20" if c < "69" else "19") + c
        readings = [(year, b, a), (year, a, b)]
    first, second = (_days(*reading, match) for reading in readings)
    # A named month tells nothing of the order in other cells, and points follow the day.
    if a.isalpha() or b.isalpha() or match["mark"] == ".":
        first = second = second if a.isalpha() else first
    return None if math.isnan(first) and math.isnan(second) else (first, second)


def _days(year: str, month: str, day: str, match: re.Match[str]) -> float:
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    try:
        calendar = date(int(year), _MONTHS.get(month) or int(month), int(day))
        clock = time.fromisoformat(f"{hour:02}{match['rest'] or ''}{match['zone'] or ''}")
    except ValueError:
        return math.nan
    return days_of(datetime.combine(calendar, clock))
