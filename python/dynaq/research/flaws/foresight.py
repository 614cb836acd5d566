"""Features and targets that know coming moves better than a forecast can.

A forecast explains a little of each coming move, and less of each later one. A leak explains much
of a few moves, and nothing of those after them.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dynaq._checks import Floats
from dynaq.research.flaws.record import Flaw, SymbolRecord, correlation, earlier

_HORIZONS = np.array([1, 2, 3, 5, 10, 20, 40, 60])
_MOST_BARS = 20_000  # the latest, which are plenty
_FEWEST_BARS = 150
# Correlations. A position knows about 0.8 of what the feature behind it does.
_NEXT_MOVE_ALONE, _LEDGE = 0.2, 0.06
_FEATURE_LIMIT, _POSITION_LIMIT, _PRICE_LIMIT = 0.68, 0.55, 0.45
# A leak lets go of each move once it has happened. A signal that does so has lower limits.
_LETTING_GO, _LOWER_LIMIT = 0.15, 0.72
_FEWEST_SPELLS, _SPELL_LIMIT = 20, 0.7
_MANY = 0.1
_RIDGE = 1e-9


def foresight(records: Sequence[SymbolRecord], judges_targets: bool) -> Iterator[Flaw]:
    """With `judges_targets`, the targets may rest on more than the record's own past prices.

    What plainly leaks in many of a panel's symbols leaks in the others too, if more faintly.
    """
    leaks = {flaw.record: flaw for flaw in _leaks(records, judges_targets)}
    yield from leaks.values()
    if leaks and len(leaks) >= _MANY * len(records):
        faint = next(iter(leaks.values()))._replace(is_its_own=False)
        yield from (faint._replace(record=r, gains=r.gains) for r in records if r not in leaks)


def _leaks(records: Sequence[SymbolRecord], judges_targets: bool) -> Iterator[Flaw]:
    for record in records:
        signals = [
            (f"the feature {name!r}", values, _FEATURE_LIMIT)
            for name, values in record.features.items()
        ]
        if judges_targets:
            signals.append(("the position", record.held, _POSITION_LIMIT))
        start = max(record.first_tested, len(record.held) - _MOST_BARS)
        if not signals or len(record.held) - start < _FEWEST_BARS:
            continue
        moves = record.scored(record.moves)[start:]
        # Both are by (bar, horizon), and the past is what the closes showed at the decision.
        past = _sums_ahead(earlier(record.scores, record.lag)[start:][::-1])[::-1]
        known = np.column_stack([past, _sums_ahead(moves)])
        seen = past[1:, 0]  # the change between one decision and the next
        for name, values, limit in signals:
            signal = _tamed(values[start:])
            if -correlation(np.diff(signal) * correlation(signal, moves), seen) > _LETTING_GO:
                limit *= _LOWER_LIMIT
            evidence = _ledge(signal, moves) or _beyond_the_past(signal, known, limit)
            if evidence := evidence or _own_period(signal, moves):
                cure = "Check that it uses nothing that came out after its bar's close"
                yield Flaw(record, record.gains, "a look-ahead", f"{name} {evidence}", cure)
                break


def predictable_prices(records: Sequence[SymbolRecord]) -> Iterator[Flaw]:
    """For whatever has no other signature: no market's prices can be foreseen so well."""
    for record in records:
        held, moves = (a[record.first_tested :] for a in (record.held, record.scored(record.moves)))
        if (found := correlation(held, moves)) > _PRICE_LIMIT + 2 / math.sqrt(len(held)):
            yield Flaw(
                record,
                record.gains,
                "prices that are too predictable to have been traded",
                f"the position has a correlation of {found:.2f} with the coming move",
                "Check how these prices were made",
            )


def _tamed(values: Floats) -> Floats:
    """Centred and clipped, with 0 where unknown."""
    known = values[~np.isnan(values)]
    if not len(known) or np.ptp(known) == 0:
        return np.zeros(len(values))
    scores = np.nan_to_num((values - known.mean()) / known.std()).clip(-5, 5)
    return np.asarray((scores - scores.mean()) / scores.std())


def _sums_ahead(values: Floats) -> Floats:
    """By (bar, horizon): the sum of so many values, from that bar on."""
    totals = np.pad(np.cumsum(np.append(0.0, values)), (0, _HORIZONS[-1]), "edge")
    return np.column_stack(
        [totals[bars:][: len(values)] - totals[: len(values)] for bars in _HORIZONS]
    )


def _ledge(signal: Floats, moves: Floats) -> str:
    """Does it know each move up to some bar, and then suddenly nothing?"""
    n, reach = len(moves), _HORIZONS[-1] + 5
    padded = np.pad(moves / (moves.std() or 1.0), (0, reach))
    profile = np.correlate(padded, signal) / n  # with the move so many bars on
    profile *= np.sign(profile[0] + profile[1])
    drops, error = profile[:-2] - (profile[1:-1] + profile[2:]) / 2, np.diff(signal).std() / n**0.5
    if drops[0] > _NEXT_MOVE_ALONE + 2 * error:
        return f"knows the coming move (correlation {profile[0]:.2f}), and hardly any after it"
    level = np.cumsum(profile[:-2]) / np.arange(1, len(drops) + 1)
    ledges = (drops > _LEDGE + 4 * error) & (drops > 0.6 * profile[:-2]) & (level > drops / 2)
    if ledges[1:].any():
        bars = int(ledges[1:].argmax()) + 2
        return (
            f"knows each of the next {bars} moves (correlation {level[bars - 1]:.2f}), and hardly "
            "any after them"
        )
    return ""


def _own_period(signal: Floats, moves: Floats) -> str:
    """A month's figure that stands on all of its days tells how the month will end."""
    starts = np.flatnonzero(np.diff(signal)) + 1
    if len(starts) <= _FEWEST_SPELLS or (usual := np.median(lengths := np.diff(starts))) < 3:
        return ""
    if np.mean(np.abs(lengths - usual) <= usual / 4) < 0.8:  # else prices may decide their ends
        return ""
    found = abs(correlation(signal[starts], np.add.reduceat(moves, starts)))
    if found - 2 * (1 - found**2) / math.sqrt(len(starts)) <= _SPELL_LIMIT:
        return ""
    return (
        f"changes every {usual:.0f} bars, and knows the move until then (correlation {found:.2f})"
    )


def _beyond_the_past(signal: Floats, known: Floats, limit: float) -> str:
    """Does it tell most of what the past leaves open, over any horizon?"""
    covariances, n_past = np.cov(np.column_stack([known, signal]).T), len(_HORIZONS)
    covariances += _RIDGE * np.eye(len(covariances))
    past, cross = covariances[:n_past, :n_past], covariances[:n_past, n_past:]
    left = covariances[n_past:, n_past:] - cross.T @ np.linalg.solve(past, cross)
    partial = np.abs(left[-1, :-1]) / np.sqrt(left.diagonal()[:-1] * left[-1, -1])
    certain = partial - 2 * (1 - partial**2) * np.sqrt(_HORIZONS / len(signal))
    if certain[best := int(certain.argmax())] <= limit:
        return ""
    span = "the coming move" if best == 0 else f"the next {_HORIZONS[best]} moves"
    return f"knows {span} (correlation {partial[best]:.2f}, beyond what earlier prices tell)"
