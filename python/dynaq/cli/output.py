"""What commands print: results on stdout, all else on stderr, and users' text always as text."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dynaq._files import check_destinations as check_destinations
from dynaq.report.evidence import aligned, printable


def say(text: str = "") -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column reads as labels, the others as numbers."""
    print(aligned(header, rows))


def print_json(content: Mapping[str, Any]) -> None:
    """One strict JSON object, in which NaN and infinity are null."""
    print(json.dumps(_plain(content), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value.isoformat() if hasattr(value, "isoformat") else value
