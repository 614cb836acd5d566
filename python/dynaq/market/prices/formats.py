"""The `strptime` format that a written time is in."""

import re

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = {
    **dict.fromkeys(_MONTHS.split(), "%B"),
    **dict.fromkeys(_DAYS.split(), "%A"),
    **{month[:3]: "%b" for month in _MONTHS.split()},
    **{day[:3]: "%a" for day in _DAYS.split()},
}
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| ?[-+]\d\d(:?\d\d)?)?)?)?")
_CLOCK = re.compile(
    r"(?<!\d)(?:\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>[.,:]\d{1,9})?)?"
    r"|\d{1,2}(?=[ -]?[AaPp][Mm]\b))(?:(?P<gap>[ -]?)(?P<half>[AaPp][Mm](?![a-z])))?"
    r"(?:(?P<lead> ?(?:GMT|UTC)?)(?P<offset>[-+]\d\d:?\d\d|Z)"
    r"|(?P<zone> (?:UTC|[A-Z]{1,4}T|MSK|[A-Z]\w+(?:/[\w+-]+){1,2})\b))?"
)
_DIGITS_ONLY = re.compile(r"(?:19|20)\d{6}(?:([ T_;-]?)\d{4}(?:(\d\d)(\.?\d{3})?)?)?")
_TOKEN = re.compile(r"\d+|[A-Za-z]+|.")
_DATE_SIGNS = frozenset(" ,./-T年月日")
_OFFSET = re.compile(
    r":\d\d(?:[.,]\d+)?(?: ?[AP]M)? ?(?:(?:GMT|UTC)?([-+]\d\d):?(\d\d)?|Z|UTC|GMT)$"
)


def time_format(text: str, dayfirst: bool = False) -> str | None:
    """None if `text` is not shaped like a date, with or without a time of day."""
    if len(text) > 70:
        return None
    if _ISO.fullmatch(text):
        return "ISO8601"
    if digits := _DIGITS_ONLY.fullmatch(text):
        gap, seconds, fraction = digits.groups()
        form = "%Y%m%d" + ("" if gap is None else gap + ("%H%M%S" if seconds else "%H%M"))
        return form + (fraction[:-3] + "%f" if fraction else "")
    clock = _CLOCK.search(text)
    if not clock:
        return _date_format(text, dayfirst)
    date = _date_format(f"{text[: clock.start()]}\0{text[clock.end() :]}", dayfirst)
    return date and date.replace("\0", _clock_format(clock))


def is_clock(text: str) -> bool:
    """Whether `text` is a time of day alone."""
    return bool(_CLOCK.fullmatch(text))


def utc_offset(text: str) -> int | None:
    """The minutes east of Greenwich that a time states, if it does."""
    match = _OFFSET.search(text)
    if not match:
        return None
    hours, minutes = match[1] or "+00", match[2] or "00"
    return 60 * int(hours) + int(hours[0] + minutes)


def _clock_format(clock: re.Match[str]) -> str:
    parts = ["%I" if clock["half"] else "%H"]
    if ":" in clock[0]:
        parts.append(":%M:%S" if clock["seconds"] else ":%M")
    if clock["fraction"]:
        parts.append(clock["fraction"][0] + "%f")
    if clock["half"]:
        parts.append(clock["gap"] + "%p")
    if clock["offset"]:
        parts.append(clock["lead"] + "%z")
    # An abbreviation such as CST names several zones, so such times stay as they are written.
    return "".join(parts) + (clock["zone"] or "")


def _date_format(text: str, dayfirst: bool) -> str | None:
    tokens = _TOKEN.findall(text)
    parts = [_WORDS.get(token.lower(), token) for token in tokens]
    if any(
        part[0] != "%" and not part.isdigit() and part not in {*_DATE_SIGNS, "\0"} for part in parts
    ):
        return None
    widths = "".join(str(max(len(token), 2)) for token in tokens if token.isdigit())
    if "%b" in parts or "%B" in parts:
        orders = {"24": "d Y", "42": "Y d", "22": "d y", "4": "Y"}
    else:
        day_and_month = "d m" if dayfirst else "m d"
        orders = {"422": "Y m d", "224": f"{day_and_month} Y", "222": f"{day_and_month} y"}
        if "\0" in text:
            orders["8"] = "Y%m%d"
        elif "/" in text:
            orders |= {"24": "m Y", "42": "Y m"}
    if widths not in orders or "%" in text:
        return None
    directives = iter(orders[widths].split())
    return "".join("%" + next(directives) if part.isdigit() else part for part in parts)
