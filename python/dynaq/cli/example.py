"""`dynaq example`: the classic problems, with pictures."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer


class Example(StrEnum):
    mean_reversion = "mean-reversion"
    execution = "execution"
    limit_orders = "limit-orders"
    market_making = "market-making"
    maze = "maze"


def example(
    name: Annotated[Example, typer.Argument(help="Which one to run.")],
    folder: Annotated[Path, typer.Option("--out", help="Where the pictures go.")] = Path(
        "dynaq-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Seed of the random choices.")] = 0,
) -> None:
    """Run a classic problem, and draw it."""
    folder.mkdir(parents=True, exist_ok=True)
    import_module(f"dynaq.cli.example_{name.name}").run(folder, seed)
