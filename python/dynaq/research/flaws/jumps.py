"""Jumps in the record that no holder would have gained or lost by."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dynaq._checks import Bools, Floats, Ints
from dynaq.market.bars import stamp
from dynaq.market.panel import Panel
from dynaq.research.flaws.record import Flaw, SymbolRecord

_SLIGHT_JUMP, _JUMP, _PLAIN_JUMP = 2.0, 3.5, 8.0  # deviations
# A jump is undone if one as large follows the other way: soon, or for a plain one at any time.
_SOON, _UNMATCHED = 10, 0.4
_FEWEST_PAYOUTS, _SHORTEST_ROUND = 6, 20  # days
_ON_TIME, _SHARE_ON_TIME = 0.13, 0.7
_FORESEEN = 5.0  # standard errors
_SHARE_IN_JUMPS = 0.6  # a true edge makes about a quarter of its gain on moves of that size
_MOST_JUMPS = 0.15  # of the bars
_LEAST_SPLIT = 1.45
_MOST_NAMED = 5


def bad_ticks(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """A wrong price jumps away and then back, while a real crash stays."""
    for record in records:
        moves = np.log1p(record.moves) if record.fractional else record.moves
        sizes = np.abs(moves) / record.deviations
        if len(jumps := np.flatnonzero(sizes > _JUMP)) < 2:
            continue
        plain = np.flatnonzero(sizes > _PLAIN_JUMP)
        pairs = [(jumps[:-skip], jumps[skip:], _SOON) for skip in (1, 2)]
        wrong = np.zeros(len(moves), bool)
        for away, back, within in [*pairs, (plain[:-1], plain[1:], len(moves))]:
            undone = np.abs(moves[away] + moves[back]) < _UNMATCHED * np.abs(moves[away])
            undone &= back - away <= within
            wrong[away[undone]] = wrong[back[undone]] = True
        if wrong[record.first_tested :].any():
            gains = record.gains * wrong
            worst = int(gains.argmax())
            yield Flaw(
                record,
                gains,
                "bad ticks",
                f"it was made on {np.count_nonzero(gains):,} jumps that were undone again, such as "
                f"{_move(record.times[worst + 1], *record.fills[worst : worst + 2])}",
                "Check those prices against another source, and correct or drop them",
            )


def payouts(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """Dividends and futures' rolls come by the calendar. Small ones show only in what was held."""
    for record in records:
        sizes, tested = record.moves / record.deviations, record.held[record.first_tested :]
        stepping_out = record.held < np.partition(tested, len(tested) // 6)[len(tested) // 6]
        stepping_out[: record.first_tested] = False
        for events, way in (
            (sizes < -_JUMP, "drops"),
            (sizes > _JUMP, "jumps"),
            (stepping_out, "drops"),
        ):
            starts = np.flatnonzero(events[1:] & ~events[:-1]) + 1
            if days := _regular_spacing(record.times, starts):
                yield Flaw(
                    record,
                    record.gains * events,
                    "a payout or a roll that is missing from the price",
                    f"it was made on {way} that come every {days:.0f} days or so",
                    "Use prices that are adjusted for dividends, interest and rolls",
                )


def foreseen_jumps(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """A true edge tilts ordinary moves. Real jumps are news, and take everybody by surprise."""
    for record in records:
        # Opens can be much noisier than closes, and then their ordinary moves are no jumps.
        sizes = np.abs(record.moves) / record.deviations
        gains = record.gains * (sizes > max(_SLIGHT_JUMP, np.quantile(sizes, 1 - _MOST_JUMPS)))
        met = gains[gains != 0]
        right = np.count_nonzero(met > 0)
        is_skill = right - len(met) / 2 > _FORESEEN * np.sqrt(len(met)) / 2
        if is_skill and met.sum() > _SHARE_IN_JUMPS * record.gains.sum():
            worst = int(gains.argmax())
            yield Flaw(
                record,
                gains,
                "jumps that are only in the record",
                f"the position was on the right side of {right:,} of {len(met):,} jumps, such as "
                f"{_move(record.times[worst + 1], *record.fills[worst : worst + 2])}",
                "Check those prices and their dates against another source",
            )


def splits(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    for record in records:
        if not len(rows := _split_rows(record.times, record.closes, record.volumes)):
            continue
        # It lies in the move into that bar's fill, or in the move out of it.
        crossing = rows - (np.abs(record.moves[rows - 1]) > np.abs(record.moves[rows]))
        gains = np.zeros(len(record.gains))
        gains[crossing] = record.gains[crossing]
        worst = rows[gains[crossing].argmax()]
        yield Flaw(
            record,
            gains,
            "a split or a change of units",
            f"it was made on {_move(record.times[worst], *record.closes[worst - 1 : worst + 1])}",
            "Use adjusted prices, in one unit",
        )


def remarks_on_splits(panel: Panel) -> list[str]:
    """Whoever holds across one has wrong figures, and buy-and-hold always does."""
    closes = pd.DataFrame(panel.closes).ffill().to_numpy()
    found = []
    for symbol in np.flatnonzero(_large_changes(closes).any(axis=0)).tolist():
        priced = ~np.isnan(panel.closes[:, symbol])
        times, prices = panel.times[priced], panel.closes[priced, symbol]
        whose = "" if panel.symbols is None else f"{panel.symbols[symbol]} on "
        for row in _split_rows(times, prices, panel.volumes[symbol] if panel.volumes else None):
            found.append(whose + _move(times[row], *prices[row - 1 : row + 1]))
    if not found:
        return []
    more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
    return [
        "These figures count a suspected split or change of units as a real move: "
        f"{', '.join(found[:_MOST_NAMED])}{more}. If it is one, use adjusted prices."
    ]


def _large_changes(closes: Floats) -> Bools:
    before, after = closes[:-1], closes[1:]
    return (after > _LEAST_SPLIT * before) | (before > _LEAST_SPLIT * after)


def _split_rows(times: pd.DatetimeIndex, closes: Floats, volumes: "pd.Series[Any] | None") -> Ints:
    if not _large_changes(closes).any():
        return np.empty(0, np.int64)
    from dynaq.market.prices.audit import slips_and_splits  # the reader is slow to import

    traded = None if volumes is None else volumes.reindex(times).to_numpy(float)
    slips, found = slips_and_splits(closes, traded)
    return np.array(sorted(slips + found), np.int64)


def _regular_spacing(times: pd.DatetimeIndex, rows: Ints) -> float:
    """The days from one of these bars to the next, if that is steady and long; otherwise 0."""
    if len(rows) < _FEWEST_PAYOUTS:
        return 0.0
    days = np.diff(times.asi8[rows]) / (np.timedelta64(1, "D") / np.timedelta64(1, times.unit))
    usual = float(np.sort(days)[len(days) // 2])
    rounds = days / usual  # noise hides one now and then
    steady = np.mean(np.abs(rounds - np.rint(rounds).clip(1)) <= _ON_TIME) >= _SHARE_ON_TIME
    return usual if steady and usual >= _SHORTEST_ROUND else 0.0


def _move(time: pd.Timestamp, before: float, after: float) -> str:
    return f"{stamp(time)} ({before:g} to {after:g})"
