"""Tables as CSV files in which text stays text."""

import re
from typing import Any

import pandas as pd

from dynaq._files import FilePath, replacing

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def write_csv(table: pd.DataFrame, path: FilePath, index: bool = False) -> None:
    safe = (table.reset_index() if index else table).rename(columns=_as_text)
    for name, column in safe.items():
        if column.dtype.kind == "O":
            safe[name] = column.map(_as_text)
    with replacing(path) as file:
        safe.to_csv(file, index=False)


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
