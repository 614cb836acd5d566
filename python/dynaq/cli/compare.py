"""`dynaq compare`: the learners beside the forecasters."""

from enum import StrEnum
from typing import Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output, pictures, prices
from dynaq.cli import strategy as options


class Knob(StrEnum):
    k = "k"
    degree = "degree"
    leaf_size = "leaf-size"


@options.with_trading_options
@prices.with_reading_options
def compare(
    files: prices.Files,
    shared: dict[str, Any],
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="dyna, q or a preset such as knn; all by default. Repeat it."),
    ] = None,
    plot: pictures.Plot = None,
    vary: Annotated[
        list[Knob] | None, typer.Option(help="What the plot of overfitting varies; all by default.")
    ] = None,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
    train: options.Train = None,
    test: options.Test = None,
    rolling: options.Rolling = False,
    symbol: prices.Symbol = None,
    **reading: Any,
) -> None:
    """Put Dyna, textbook Q-learning and the forecasters side by side on the same folds."""
    if vary and not plot:
        raise ValueError("--vary chooses what is drawn; add --plot OUT.png")
    output.check_destinations([plot], sources=files)
    comparison = dq.compare(
        prices.load_market(files, symbol, **reading),
        models or None,
        train,
        test,
        rolling=rolling,
        seed=seed,
        **shared,
    )
    if as_json:
        rows = comparison.table.to_dict("index")
        output.print_json({"models": rows, "buy_and_hold": comparison.buy_and_hold.stats})
    else:
        print(comparison)
    if plot:
        pictures.save(comparison.plot_overfitting(*(knob.name for knob in vary or ())), plot)
