"""`dynaq execute`: learn how to work an order, on simulated prices, on bars or on quotes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from dynaq.cli import execute_quotes, execute_schedule, output, pictures
from dynaq.cli.prices import Symbol, load_bars, with_reading_options
from dynaq.cli.strategy import AsJson, LearnerName

_MARKET = "Market (left out: Almgren and Chriss's example, scaled to the order and volatility)"
_FILE, _QUOTES = "Price file", "Limit orders"
_SCHEDULE_DEFAULTS = {"shares": 1_000_000, "periods": 60}
_BARS_TRAIN, _QUOTES_TRAIN = 0.7, 0.5


def _option(text: str, panel: str | None = None, default: str | bool = False) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, show_default=default)


def _either(text: str, default: object, with_quotes: object, panel: str | None = None) -> Any:
    return _option(text, panel, f"{default}; with --quotes, {with_quotes}")


@with_reading_options
def execute(
    shares: Annotated[int | None, _either("The size of the order.", "1,000,000", 100)] = None,
    periods: Annotated[int | None, _either("Periods, or bars, in which to finish.", 60, 12)] = None,
    side: Annotated[str | None, _either("buy or sell.", "sell", "buy")] = None,
    lot: Annotated[int | None, _either("Trade multiples of so many shares.", 1, 100)] = None,
    max_trade: Annotated[int | None, _option("The most shares to trade in a period.")] = None,
    volatility: Annotated[float | None, _option("The price's deviation a period.", _MARKET)] = None,
    temporary_impact: Annotated[
        float | None, _option("Trading n shares costs n times this a share.", _MARKET)
    ] = None,
    permanent_impact: Annotated[
        float | None, _option("Each share traded moves the price this far.", _MARKET)
    ] = None,
    half_spread: Annotated[float | None, _option("Paid on each share.", _MARKET)] = None,
    risk_aversion: Annotated[float | None, _option("The weight on variance.", _MARKET)] = None,
    half_life: Annotated[
        float | None, _option("Simulate a price that reverts with this half-life, in periods.")
    ] = None,
    prices: Annotated[
        Path | None, _option("Learn on this file's earlier bars and test on its later.", _FILE)
    ] = None,
    signal: Annotated[
        str | None, _option("A column to use in place of the close less its average.", _FILE)
    ] = None,
    train: Annotated[
        float | None,
        _either("The share of windows to learn from.", _BARS_TRAIN, _QUOTES_TRAIN, _FILE),
    ] = None,
    symbol: Symbol = None,
    quotes: Annotated[
        Path | None, _option("Place limit orders among these bids and asks.", _QUOTES)
    ] = None,
    trades: Annotated[
        Path | None, _option("The trades of the same days. LOBSTER's are found.", _QUOTES)
    ] = None,
    trade_columns: Annotated[str | None, _option("As --columns, for --trades.", _QUOTES)] = None,
    seconds: Annotated[float | None, _option("The time allowed.", _QUOTES, "60")] = None,
    tick: Annotated[float | None, _option("The market's step in price.", _QUOTES, "0.01")] = None,
    latency: Annotated[
        float | None, _option("Seconds until an order is in the market.", _QUOTES, "0.001")
    ] = None,
    maker_fee: Annotated[
        float | None, _option("Per share that rests; a rebate is negative.", _QUOTES, "0")
    ] = None,
    taker_fee: Annotated[float | None, _option("Per share that crosses.", _QUOTES, "0")] = None,
    depth: Annotated[
        float | None, _option("Shares at each tick beyond the best.", _QUOTES, "the median size")
    ] = None,
    max_gap: Annotated[
        float | None, _option("A longer pause, in seconds, is a halt.", _QUOTES, "60")
    ] = None,
    learner: LearnerName = "dyna",
    seed: Annotated[int, _option("The same seed gives the same policy.", default=True)] = 0,
    save: Annotated[Path | None, _option("Write the policy to this file.")] = None,
    plot: pictures.Plot = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Learn to work an order, by a schedule or by limit orders; compare with fixed rules."""
    order = _given(shares=shares, periods=periods, side=side, lot=lot)
    impact = _given(temporary_impact=temporary_impact, permanent_impact=permanent_impact)
    market = impact | _given(volatility=volatility, half_spread=half_spread, half_life=half_life)
    market |= _given(risk_aversion=risk_aversion, max_trade=max_trade)
    book = _given(seconds=seconds, tick=tick, latency=latency, depth=depth, max_gap=max_gap)
    book |= _given(maker_fee=maker_fee, taker_fee=taker_fee)
    output.check_destinations([save, plot], sources=[*filter(None, [prices, quotes, trades])])

    def keep(policy: Any) -> None:
        if save is not None:
            policy.save(save)
            output.note(f"Wrote {save}")
        if plot is not None:
            pictures.save(policy.plot(), plot)

    if quotes is not None:
        from dynaq.tasks.limit_orders.task import LimitOrders

        of_bars = _given(prices=prices, signal=signal, every=reading.pop("every"))
        _refuse(market | of_bars, "does not go with --quotes")
        limits, train = LimitOrders(**order, **book), _QUOTES_TRAIN if train is None else train
        events = execute_quotes.load(quotes, trades, trade_columns, symbol=symbol, **reading)
        tested = limits.replay(*events, train, seed, learner)
        keep(tested.policy)
        execute_quotes.show(tested, as_json)
        return

    _refuse(book | _given(trades=trades, trade_columns=trade_columns), "needs --quotes")
    if prices is None and signal is not None:
        raise ValueError("--signal names a column of a price file; give --prices too")
    if prices is not None and half_life is not None:
        raise ValueError("--half-life simulates prices and --prices replays them; give only one")
    bars = None if prices is None else load_bars(prices, symbol, **reading)
    terms, train = _SCHEDULE_DEFAULTS | order | market, _BARS_TRAIN if train is None else train
    task, assumed = execute_schedule.completed(terms, bars, signal, train)
    replay = None if bars is None else task.replay(bars, signal, train, seed, learner)
    policy = task.fit(seed, learner=learner) if replay is None else replay.policy
    keep(policy)
    execute_schedule.show(task, assumed, policy, replay, seed, as_json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: Mapping[str, Any], reason: str) -> None:
    for name in options:
        raise ValueError(f"--{name.replace('_', '-')} {reason}")
