"""`dynaq demo`: the main job on a real series, and on markets with planted edges."""

from pathlib import Path
from typing import Annotated, Any

import typer

import dynaq as dq
from dynaq.cli import output


def demo(
    folder: Annotated[Path, typer.Option("--out", help="Where the reports go.")] = Path(
        "dynaq-demo"
    ),
) -> None:
    """Run the main job on WTI crude oil and on a simulated asset and panel, with reports."""
    folder.mkdir(parents=True, exist_ok=True)
    markets: dict[str, tuple[str, Any]] = {
        "wti": ("WTI crude oil (US Energy Information Administration)", dq.sample_prices()),
        "mean-reverting": ("A simulated mean-reverting asset", dq.simulate.mean_reverting()),
        "panel": ("40 simulated symbols that share a faint trend", dq.simulate.shared_effect()),
    }
    for name, (title, bars) in markets.items():
        result = dq.walk_forward(dq.Strategy(), bars)
        result.report(folder / f"{name}.html", title)
        print(f"{title}\n{'=' * len(title)}\n{result}\n")
        output.say(f"Report: {folder / name}.html")
        output.say()
