"""A copy of a function for which the tables that it reads from outside end at a given time."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from dynaq._pandas import pd

_DEEPEST = 8  # steps from the function to a table
_MOST_ITEMS = 2000  # a larger container holds data of its own, not tables


def before(time: pd.Timestamp, value: Any) -> Any:
    """`value` itself, unless it leads to a Series or DataFrame with rows from `time` on.

    Nothing is changed in place: whatever lies on the way to such a table is copied.
    """
    return _Cutter(time).cut(value, _DEEPEST)


class _Cutter:
    def __init__(self, time: pd.Timestamp) -> None:
        self._time = time
        self._done: dict[int, tuple[Any, Any]] = {}  # keeps each original, and so its id

    def cut(self, value: Any, depth: int) -> Any:
        if depth and id(value) not in self._done:
            self._done[id(value)] = value, value  # ends any circle
            self._done[id(value)] = value, self._rebuilt(value, depth - 1)
        return self._done.get(id(value), (value, value))[1]

    def _rebuilt(self, value: Any, depth: int) -> Any:
        if isinstance(value, pd.Series | pd.DataFrame):
            return self._table(value)
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, MethodType):
            parts = self._changed({"function": value.__func__, "owner": value.__self__}, depth)
            return MethodType(*parts.values()) if parts else value
        if isinstance(value, partial):
            parts = self._changed(dict(enumerate((value.func, value.args, value.keywords))), depth)
            return partial(parts[0], *parts[1], **parts[2]) if parts else value
        if type(value) in (dict, list, tuple):
            is_dict = isinstance(value, dict)
            if len(value) > _MOST_ITEMS:
                return value
            items = self._changed(value if is_dict else dict(enumerate(value)), depth)
            return value if not items else items if is_dict else type(value)(items.values())
        if inspect.ismodule(value) or inspect.isclass(value):
            return value
        if attributes := self._changed(getattr(value, "__dict__", {}), depth):
            value = copy.copy(value)
            vars(value).update(attributes)
        return value

    def _table(self, table: Any) -> Any:
        """Times with a zone cannot be held against times without one."""
        times = table.index
        if not isinstance(times, pd.DatetimeIndex) or (times.tz is None) != (self._time.tz is None):
            return table
        return table[times < self._time]

    def _function(self, function: FunctionType, depth: int) -> FunctionType:
        code, cells = function.__code__, function.__closure__ or ()
        named = {name: function.__globals__.get(name) for name in _names_in(code)}
        enclosed = [cell.cell_contents for cell in cells]
        defaults = function.__defaults__, function.__kwdefaults__
        names = self._changed(named, depth)
        contents = self._changed(dict(enumerate([*enclosed, *defaults])), depth)
        if not names and not contents:
            return function
        if contents:
            *enclosed, positional, by_keyword = contents.values()
            cells, defaults = tuple(map(CellType, enclosed)), (positional, by_keyword)
        scope = function.__globals__ | {n: v for n, v in names.items() if v is not named[n]}
        rebuilt = FunctionType(code, scope, function.__name__, defaults[0], cells)
        rebuilt.__kwdefaults__ = defaults[1]
        return rebuilt

    def _changed(self, items: dict[Any, Any], depth: int) -> dict[Any, Any]:
        """All the items, cut; or none, if that changes none."""
        cut = {key: self.cut(item, depth) for key, item in items.items()}
        return cut if any(cut[key] is not item for key, item in items.items()) else {}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
