"""What `dynaq execute` says of a replay, whether on bars or on quotes."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from dynaq.cli import output

if TYPE_CHECKING:
    from dynaq.tasks.replay import Shortfalls

_VERDICTS = {
    "noise": "the difference is noise or rounding",
    "cheaper": "it is cheaper",
    "dearer": "it is dearer",
    "trade-off": "the cheaper of the two bears more risk",
}


def replay_json(replay: "Shortfalls") -> dict[str, Any]:
    windows = {"train": replay.n_train, "test": len(replay.shortfalls)}
    return {
        "windows": windows | {"first_test": replay.shortfalls.index[0]},
        "notional": replay.notional,
        "risk_charges": replay.risk_charges,
        **replay.stats.to_dict("index"),  # type: ignore[dict-item]
        "savings": replay.savings.to_dict("index"),
    }


def print_windows(replay: "Shortfalls") -> None:
    from dynaq.market.bars import stamp

    windows = replay.shortfalls.index
    output.say(
        f"Learned on {replay.n_train:,} windows; tested on the {len(windows):,} that follow, "
        f"from {stamp(windows[0])}."
    )


def print_savings(
    replay: "Shortfalls", names: Mapping[str, str], amount: Callable[[float], str], unit: str
) -> None:
    for name, row in replay.savings.iterrows():
        verb, sign = ("saves", 1) if row["mean"] >= 0 else ("loses", -1)
        low, high = sorted(sign * row[end] for end in ("low", "high"))
        output.say(
            f"Against {names[str(name)]} the policy {verb} {amount(abs(row['mean']))} {unit} "
            f"({amount(low)} to {amount(high)}): {_VERDICTS[row['verdict']]}."
        )
