"""Finding a policy's baseline, by running a trader through the bars that it learned from."""

from collections.abc import Callable
from dataclasses import replace

from dynaq.serving.baseline import Baseline, Served, ranges_of, settling_bars
from dynaq.serving.blocks import Block
from dynaq.serving.feed import Feed
from dynaq.serving.guards import Spacing, jump_limits
from dynaq.serving.landmarks import Landmarks
from dynaq.serving.symbol_feed import SymbolFeed

_SETTLING_BARS = 100_000


def measured(served: Served, start: Callable[[Served], Feed], bars: Block) -> Baseline:
    """`served.baseline` need only have the symbols, the costs and the lag."""
    assert bars.clock is not None
    assert bars.seconds is not None
    baseline = replace(served.baseline, spacing=Spacing.of(bars.seconds), on_wall_clock=False)
    baseline = baseline.spanning(bars.clock, bars.seconds)
    # With an end in the far past, its monitor counts the gains of every bar.
    feed = start(replace(served, baseline=replace(baseline, last=-1e18), record=None))
    feed.take(feed.completed(bars), confirm=True)
    columns, settling = dict(bars.inputs), 0
    if isinstance(feed, SymbolFeed):
        recent, grid = slice(-_SETTLING_BARS, None), served.policy.grid
        columns = feed.columns(bars)
        settling = settling_bars(served.policy, grid.states([c[recent] for c in columns.values()]))
        columns = {name: columns[name] for name in grid.used}
    return replace(
        baseline,
        jumps=jump_limits(bars.closes, feed.needs_positive),
        settling=settling,
        ranges=ranges_of(columns),
        landmarks=Landmarks.chosen(
            baseline.symbols, baseline.stamps(bars.clock, bars.seconds), bars.closes
        ),
        memory=feed.memory(),
    )
