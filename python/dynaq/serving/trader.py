"""The live trader: what hosts call, whether it serves one symbol, a pair or a panel."""

import copy
import datetime as dt
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal, SupportsFloat, TypeAlias, overload

from dynaq._checks import positive_number
from dynaq.market.bars import listed
from dynaq.serving import snapshots
from dynaq.serving.blocks import (
    Time,
    as_time,
    block_of_arrays,
    date_of,
    is_arrays,
    seconds_of,
    shown,
)
from dynaq.serving.feed import Feed
from dynaq.serving.guards import GuardError, duration
from dynaq.serving.health import TARGET, Health
from dynaq.serving.history import take_history
from dynaq.serving.orders import orders_for
from dynaq.serving.restrictions import Allowed
from dynaq.serving.symbol_feed import SymbolFeed

_WIDEST_ZONE = 14 * 3600.0  # seconds by which a time without a zone may be off

BySymbol: TypeAlias = Mapping[Any, SupportsFloat]
Direction: TypeAlias = Literal["long", "short", "reduce"]


class Trader:
    """Gives `strategy.targets(bars)`, bar for bar, in constant memory.

    Get one from `strategy.trader()`, and use it from one thread at a time. For one symbol it takes
    and gives numbers; for a pair or a panel, dicts by symbol. A refused call changes nothing.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        # A bare close can go straight to the core.
        is_plain = isinstance(feed, SymbolFeed) and not (feed.given or feed.needs_time)
        self._on_close: Any = feed.runtime.on_bar if is_plain else None  # type: ignore[attr-defined]

    @property
    def n_bars(self) -> int:
        """How many bars it has taken."""
        return self._feed.n_bars

    @property
    def time(self) -> dt.datetime | None:
        """That of the last bar which had one."""
        return self._feed.time

    @property
    def target(self) -> Any:
        """What `on_bar` last returned; 0 before any bar."""
        return self._feed.labelled(self._feed.monitor.prices[:, TARGET].tolist())

    @property
    def warm(self) -> bool:
        """Whether its decisions are the backtest's: it has had every bar since training began, or
        `bars_needed` of them."""
        return self._feed.warm

    @property
    def bars_needed(self) -> int | None:
        """How many bars make it warm, if they start later than training did. None for a panel, a
        pair or sizing by risk, which need every bar, or `resume=True`."""
        return int(needed) if (needed := self._feed.bars_needed) < math.inf else None

    @overload
    def on_bar(
        self,
        close: SupportsFloat,
        position: SupportsFloat | None = None,
        time: Any = None,
        features: Mapping[Any, Any] | None = None,
        allowed: Allowed | None = None,
        confirm: bool = False,
    ) -> float: ...

    @overload
    def on_bar(
        self,
        close: BySymbol,
        position: None = None,
        time: Any = None,
        features: Mapping[Any, Any] | None = None,
        allowed: Allowed | Mapping[Any, Allowed] | None = None,
        confirm: bool = False,
    ) -> dict[Any, float]: ...

    def on_bar(
        self,
        close: Any,
        position: Any = None,
        time: Any = None,
        features: Any = None,
        allowed: Any = None,
        confirm: bool = False,
    ) -> Any:
        """Take a bar, and decide.

        Parameters
        ----------
        close : float or dict
            In a dict, leave out a symbol that has no bar, or give it NaN.
        position : float, optional
            For one symbol that is not sized by risk: what is really held, pending orders
            included, in the units of `positions`. By default, the last target.
        time : datetime, date, datetime64 or str, optional
            With it, a repeated or late bar is refused, as are bars of another spacing. A session
            and the calendar features need it, on the same wall clock as in training.
        features : dict, optional
            This bar's value of each of your own features, by name; for a panel, a dict by symbol
            for each. A column of spreads that a pooled policy's costs name goes here too.
        allowed : {"long", "short", "reduce"}, list of positions, or dict of these, optional
            Take the nearest position that is allowed. It holds for this bar and its `orders`.
        confirm : bool
            Let the bar pass the guards, once you have checked that it is meant.

        Returns
        -------
        float or dict
            The target, as a share of equity or in units.

        Examples
        --------
        >>> bars = dq.simulate.mean_reverting(1000)
        >>> trader = dq.Strategy().fit(bars).trader(history=bars)
        >>> dear = 1.1 * bars["close"].iloc[-1]
        >>> trader.on_bar(dear), trader.on_bar(dear, allowed="long")
        (-1.0, 0.0)
        """
        on_close = self._on_close
        if time is None and allowed is None and on_close is not None:
            return on_close(close, position, None, confirm)
        return self._feed.on_bar(close, position, time, features, allowed, confirm)

    def warm_up(
        self,
        bars: Any,
        times: Any = None,
        features: Mapping[str, Any] | None = None,
        *,
        resume: bool = False,
        confirm: bool = False,
    ) -> Any:
        """Take all of `bars`, or none if one is refused.

        Parameters
        ----------
        bars : DataFrame, Series, dict, Pair or array
            As for `Strategy.fit`. Plain closes will do too: an array by bar, by (bar, symbol), or
            a dict of arrays of one length.
        times, features : array and dict of arrays, optional
            For plain closes: their times, and your own features' values by name.
        resume : bool
            Skip the bars that it has had, and refuse a gap. A new trader goes on from the memory
            saved with the policy, if the bars join on to training.
        confirm : bool
            Let the bars pass the guards.

        Returns
        -------
        float or dict
            The last target.
        """
        feed = self._feed
        if is_arrays(bars):
            block = block_of_arrays(bars, times, features, feed.given, feed.symbols)
        elif times is None and features is None:
            block = feed.read(bars)
        else:
            raise ValueError("times and features go with arrays; these bars have their own")
        before = feed.memory()
        try:
            take_history(feed, feed.completed(block), resume, confirm)
        except BaseException:
            feed.resume(before)
            raise
        return self.target

    def require_warm(self) -> None:
        """Raise `GuardError` if its bars are too few, lack a symbol, or end within training."""
        feed = self._feed
        if feed.stamp < (last := feed.served.baseline.last):
            raise GuardError(
                f"these bars end at {shown(feed.time)}, before training did, at {date_of(last)}; "
                "fetch newer prices"
            )
        if absent := feed.absent_symbols():
            raise GuardError(f"these bars have no prices of {listed(absent)}, which would be sold")
        if not feed.has_history:
            raise GuardError(f"too few bars for the backtest's decisions: {feed.why_not_warm()}")

    def reconsider(self, position: SupportsFloat, *, confirm: bool = False) -> float:
        """Decide the last bar again, from what is really held.

        Parameters
        ----------
        position, confirm
            As for `on_bar`.

        Returns
        -------
        float
            The target.
        """
        self._feed.decide_again(position, confirm)
        return float(self.target)

    def orders(
        self,
        equity: SupportsFloat,
        held: SupportsFloat | BySymbol | None,
        pending: SupportsFloat | BySymbol | None = None,
        lot: SupportsFloat | BySymbol = 1,
        *,
        prices: SupportsFloat | BySymbol | None = None,
        allowed: Direction | Mapping[Any, Direction] | None = None,
        confirm: bool = False,
    ) -> Any:
        """The trades that the backtest's ledger would make now.

        A holding is resized when its target changes or it drifts out of the strategy's `band`.
        What an earlier order left unfilled is made up.

        Parameters
        ----------
        equity : float
            Cash plus the value of what is held.
        held, pending : float or dict
            Units, negative if short or being sold. A symbol that is left out has none.
        lot : float or dict
            Orders are whole lots that stop short of the goal; 0 for no rounding.
        prices : float or dict, optional
            What to size at, such as the open at which the orders will fill. A symbol that is left
            out waits. By default, the last closes.
        allowed : {"long", "short", "reduce"} or dict of these, optional
            What the orders may lead to. By default, what `on_bar` was told for this bar.
        confirm : bool
            Let `prices` pass the guard on jumps.

        Returns
        -------
        float or dict
            Units to buy, or if negative to sell. A dict has only the symbols to trade.

        Examples
        --------
        >>> bars = dq.simulate.mean_reverting(1000)
        >>> trader = dq.Strategy().fit(bars).trader(history=bars)
        >>> trader.on_bar(80.0)
        1.0
        >>> trader.orders(equity=100_000, held=200, pending=50, lot=100)
        1000
        """
        return orders_for(self._feed, equity, held, pending, lot, prices, allowed, confirm)

    def health(self, now: Time | None = None) -> Health:
        """Look for stale or frozen prices, a market far from training, and gains far below the
        walk-forward test's.

        Parameters
        ----------
        now : datetime, date, datetime64 or str, optional
            With it, a last bar that is older than any gap in training is stale.

        Returns
        -------
        Health
            With `ok`, and `reasons` in plain words.

        Examples
        --------
        >>> bars = dq.simulate.mean_reverting(3000)
        >>> trader = dq.walk_forward(dq.Strategy(), bars).refit().trader(history=bars)
        >>> trader.health().ok
        True
        >>> for _ in range(10):
        ...     target = trader.on_bar(bars["close"].iloc[-1])
        >>> trader.health().reasons
        ['The price is frozen: it has not moved for 10 bars.']
        """
        reasons = list(self._of_its_bars(None if now is None else as_time(now)))
        return self._feed.monitor.health(reasons, self._feed.features())

    def _of_its_bars(self, now: dt.datetime | None) -> Iterator[str]:
        feed, baseline = self._feed, self._feed.served.baseline
        if not self.warm:
            yield f"The trader is not warm: {feed.why_not_warm()}."
        if feed.time is None:
            return
        longest = baseline.spacing.longest + 2 * baseline.spacing.usual
        if now is not None and (now.tzinfo is None) != (feed.time.tzinfo is None):
            longest += _WIDEST_ZONE * (longest > 0)
        age = 0.0 if now is None else seconds_of(now) - seconds_of(feed.time)
        if age > longest > 0:
            yield f"Prices are stale: the last bar, {shown(feed.time)}, is {duration(age)} old."
        elif feed.stamp < baseline.last:
            yield f"Prices are stale: the last bar, {shown(feed.time)}, is older than training's."

    def explain(self) -> Any:
        """The last decision.

        Returns
        -------
        Decision
            Its features, bins, Q values and visits. For a pair it is the spread's, and for a panel
            there is a dict of them by symbol.
        """
        return self._feed.explain()

    def adjust(self, factor: SupportsFloat | BySymbol) -> None:
        """Multiply remembered prices, ahead of the first bar after a split.

        Parameters
        ----------
        factor : float or dict
            0.5 for a two-for-one split. A panel takes a dict of the symbols that split.
        """
        feed = self._feed
        if feed.is_pair:
            raise ValueError("a split changes a pair's hedge ratio: fit again on adjusted prices")
        if len(feed.names) > 1 and not hasattr(factor, "items"):
            raise TypeError("factor must be a dict of the symbols that split")
        factors = [positive_number("factor", each) for each in feed.by_symbol("factor", factor, 1)]
        for symbol, each in enumerate(factors):
            if each != 1:
                feed.adjust(symbol, each)

    def snapshot(self) -> dict[str, Any]:
        """All that the trader remembers.

        Returns
        -------
        dict
            Strict JSON values, for `restore` or `Strategy.trader`.
        """
        feed = self._feed
        return snapshots.as_snapshot(feed.memory(), feed.layout(), feed.served.baseline)

    def restore(self, snapshot: Mapping[str, Any], *, confirm: bool = False) -> None:
        """Go on from a snapshot.

        Parameters
        ----------
        snapshot : dict
            Of this fit, or of any other on the same market with the same features and positions.
        confirm : bool
            Take it even if it seems to be of another market.
        """
        feed = self._feed
        try:
            memory = snapshots.memory_in(snapshot, feed.layout(), feed.fresh().memory())
            if not confirm:
                snapshots.check_market(snapshot, feed.served.baseline)
            feed.resume(memory)
        except GuardError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"this snapshot cannot be restored: {cause}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Trader, (copy.copy(self._feed),)

    def __repr__(self) -> str:
        state = "warm" if self.warm else "not warm"
        return f"<Trader: {self.n_bars:,} bars, the last at {shown(self.time)}, {state}>"
