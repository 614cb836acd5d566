"""`dynaq portfolio`: the best weights, and what they earned afterwards."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output, pictures, prices
from dynaq.cli import strategy as options

if TYPE_CHECKING:
    import pandas as pd

    from dynaq.finance.portfolio import Portfolio


def _date(explanation: str) -> Any:
    return typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=explanation)


@prices.with_reading_options
def portfolio(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Price files.")],
    start: Annotated[datetime | None, _date("The first day to fit on.")] = None,
    end: Annotated[datetime | None, _date("The last; by default, two thirds through.")] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="0.6,0.4", help="Test these, in the order of the files.")
    ] = None,
    plot: pictures.Plot = None,
    as_json: options.AsJson = False,
    cash: options.Cash = 100_000,
    **reading: Any,
) -> None:
    """Find the long-only weights with the best Sharpe ratio, and test them on later bars."""
    from dynaq.finance.portfolio import FEWEST_BARS, Portfolio, aligned_closes

    output.check_destinations([plot], sources=files)
    whole = _read(files, reading)
    closes = aligned_closes({name: column.loc[_day(start) :] for name, column in whole.items()})
    n_fitted = len(closes.loc[: _day(end)]) if end else len(closes) * 2 // 3
    if n_fitted < FEWEST_BARS:
        raise ValueError(f"there are {n_fitted} bars to fit on; use a later --end or more bars")
    past, rest = closes.iloc[:n_fitted], closes.iloc[n_fitted:]
    if weights is None:
        fitted = dq.optimize_portfolio(past, cash)
    else:
        fitted = Portfolio(past, options.parse_numbers("--weights", weights), cash)
    later = fitted.on(rest) if len(rest) >= FEWEST_BARS else None
    if later is None:
        output.note("No later bars are left to test on, so these figures are in sample only.")
    if as_json:
        periods = {"in_sample": _as_json(fitted), "out_of_sample": later and _as_json(later)}
        output.print_json({"weights": fitted.weights, **periods})
    else:
        print(fitted.evidence(later))
    if plot:
        pictures.save(fitted.plot(later), plot)


def _read(files: list[Path], reading: dict[str, Any]) -> dict[Any, "pd.Series[float]"]:
    closes = {}
    for file in files:
        table = dq.read_closes(file, **prices.read_options(**reading)._asdict())
        output.note(table.attrs["summary"])
        for symbol, column in table.items():
            closes[f"{symbol} ({file})" if symbol in closes else symbol] = column
    return closes


def _day(date: datetime | None) -> Any:
    """As text, which pandas takes for the whole day, in the bars' own time zone."""
    return date and date.date().isoformat()


def _as_json(held: "Portfolio") -> dict[str, Any]:
    return {
        "start": held.equity.index[0],
        "end": held.equity.index[-1],
        "stats": held.stats,
        "equal_weights": held.equal_weights.stats,
    }
