"""Taking many bars at once: of the right market, and joined on to what is remembered."""

import numpy as np

from dynaq._checks import Floats
from dynaq.market.bars import listed
from dynaq.serving.blocks import DAY, Block, shown
from dynaq.serving.feed import Feed
from dynaq.serving.guards import GuardError
from dynaq.serving.health import LAST, TARGET
from dynaq.storage import blaming

_LONGEST_HOLIDAY = 10  # bars
_REVISION = 0.1  # of a price: more than a dividend or a late print would change it by


def take_history(feed: Feed, block: Block, resume: bool, confirm: bool) -> None:
    """The caller puts the memory back if this fails."""
    baseline, stamps = feed.served.baseline, feed.stamps(block)
    if stamps is None or not len(block):
        if resume and stamps is None:
            raise ValueError("resume needs the bars' times, to see where they join on")
        feed.take(block, confirm)
        return
    is_same = confirm or _recognised(feed, block, stamps)
    if resume and not feed.n_bars and _joins_on_to_training(feed, stamps):
        with blaming("the policy's file"):
            feed.resume(baseline.memory)  # type: ignore[arg-type]
        feed.monitor.forget_gains()
    if resume and feed.time is not None:
        _check_symbols(feed, block, confirm)
        n_seen = _join(feed, block, stamps, is_same, confirm)
        block = block[n_seen:]
    feed.take(block, confirm)


def _recognised(feed: Feed, block: Block, stamps: Floats) -> bool:
    baseline, marks = feed.served.baseline, feed.served.baseline.landmarks
    names = (block.name,) if feed.symbols is None else feed.names
    if len(stamps) > 1 and baseline.spacing.is_unlike(
        float(np.quantile(np.diff(stamps), 0.05)) or 1.0
    ):
        marks = None  # their moves would differ, and the guard on spacing says why
    if marks is not None:
        alone = len(names) == len(baseline.symbols) == 1
        marks = marks.found_in(baseline.symbols if alone else names, stamps, block.closes)
    return baseline.recognises("these bars are of", names, marks)


def _joins_on_to_training(feed: Feed, stamps: Floats) -> bool:
    baseline = feed.served.baseline
    same_symbols = feed.names == baseline.symbols or feed.symbols is None
    if baseline.memory is None or not same_symbols or stamps[0] <= baseline.first:
        return False
    return bool(stamps[-1] >= baseline.last) and _follows(feed, baseline.last, stamps[0])


def _follows(feed: Feed, last: float, first: float) -> bool:
    """Whether no bar can be missing between these stamps. A holiday looks like a missing bar."""
    spacing = feed.served.baseline.spacing
    if first - last <= 1.5 * spacing.usual:
        return True
    days = (np.array([last, first]) // DAY).astype(np.int64).view("M8[D]")
    skips_weekends = spacing.usual < 2 * DAY and feed.served.periods_per_year < 300
    return spacing.by_date and skips_weekends and np.busday_count(*days) <= 1


def _check_symbols(feed: Feed, block: Block, confirm: bool) -> None:
    """A symbol that is held, and has no price in all these bars, was most likely left out."""
    absent = np.isnan(block.closes).all(axis=0) & (feed.monitor.prices[:, TARGET] != 0)
    if absent.any() and len(block) > _LONGEST_HOLIDAY and not confirm:
        names = listed(np.array(feed.names)[absent])
        raise GuardError(f"these bars have no prices of {names}, which would be sold")


def _join(feed: Feed, block: Block, stamps: Floats, is_same: bool, confirm: bool) -> int:
    """How many of the bars are remembered already. If their prices have been adjusted since, for
    a split or a dividend, so is the memory."""
    last, when = feed.stamp, shown(feed.time)
    if stamps[-1] < last:
        raise ValueError(f"these bars end at {shown(block.time(-1))}, before the last one, {when}")
    if not (confirm or _follows(feed, last, stamps[0])):
        raise GuardError(
            f"bars may be missing between the last one taken, at {when}, and the first of these, "
            f"at {shown(block.time(0))}; give bars that overlap"
        )
    n_seen = int(stamps.searchsorted(last, "right"))
    overlaps = n_seen > 0 and stamps[n_seen - 1] == last
    if feed.served.baseline.spacing.by_date:  # these bars may give a date another hour or zone
        feed.set_time(block.time(n_seen - 1) if n_seen else None)
    if not overlaps:
        return n_seen
    with np.errstate(all="ignore"):
        factors = block.closes[n_seen - 1] / feed.monitor.prices[:, LAST]
    changed = np.flatnonzero(np.isfinite(factors) & (factors > 0) & (factors != 1))
    trusted = confirm or (is_same and not feed.is_pair)
    if not trusted and (abs(factors[changed] - 1) > _REVISION).any():
        raise GuardError(
            f"at {when} these bars have other prices than the trader took: they are of another "
            "symbol, or have been adjusted for a split"
        )
    for symbol in () if feed.is_pair else changed.tolist():
        feed.adjust(symbol, float(factors[symbol]))
    return n_seen
