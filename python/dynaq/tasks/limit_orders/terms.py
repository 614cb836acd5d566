"""What is to be traded, by when, and on what terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from dynaq._checks import Floats, one_of, positive_number, real_number, whole_number

MAX_SHARES, MAX_PERIODS, MAX_SECONDS = 10**9, 1_000, 7 * 86_400
MOST_BLOCKS = 10  # each size of order is tried on every snapshot
OFF_TICK = 0.02  # of a tick: more than single precision loses
_SHORTEST_PERIOD = 1e-6


@dataclass(frozen=True)
class LimitTerms:
    """The arguments of `LimitOrders`, which explains them."""

    shares: int = 100
    seconds: float = 60.0
    periods: int = 12
    side: Literal["buy", "sell"] = "buy"
    lot: int = 100
    tick: float = 0.01
    latency: float = 0.001
    maker_fee: float = 0.0
    taker_fee: float = 0.0
    depth: float | None = None
    max_gap: float = 60.0

    def __post_init__(self) -> None:
        vars(self).update(
            shares=whole_number("shares", self.shares, 1, MAX_SHARES),
            seconds=positive_number("seconds", self.seconds, MAX_SECONDS),
            periods=whole_number("periods", self.periods, 1, MAX_PERIODS),
            side=one_of("side", self.side, ("buy", "sell")),
            lot=whole_number("lot", self.lot, 1, MAX_SHARES),
            tick=real_number("tick", positive_number("tick", self.tick), 1e-12, 1e6),
            latency=real_number("latency", self.latency, 0),
            maker_fee=real_number("maker_fee", self.maker_fee, -1e6, 1e6),
            taker_fee=real_number("taker_fee", self.taker_fee, -1e6, 1e6),
            depth=None if self.depth is None else real_number("depth", self.depth, 1e-9, 1e15),
            max_gap=positive_number("max_gap", self.max_gap, MAX_SECONDS),
        )
        period = real_number("seconds / periods", self.seconds / self.periods, _SHORTEST_PERIOD)
        if self.latency >= period:
            raise ValueError(
                f"latency={self.latency:g} must be shorter than a period of {period:g}: "
                "both are in seconds"
            )

    @property
    def sign(self) -> int:
        """What prices are multiplied by, so that the order is a purchase."""
        return 1 if self.side == "buy" else -1

    @cached_property
    def ticks_per_unit(self) -> float:
        """Rounded, so that a count of ticks over this is the price as it is written."""
        return float(f"{1 / self.tick:.15g}")

    @property
    def levels(self) -> Floats:
        """The amounts left that the policy tells apart: blocks of whole lots, and the order."""
        block = self.lot * -(-self.shares // (self.lot * MOST_BLOCKS))
        return np.append(np.arange(0.0, self.shares, block), self.shares)


def nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
