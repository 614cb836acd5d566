"""A trading policy: a Q table over binned features and the position held."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynaq import _core as core
from dynaq._checks import Bools, Floats, Ints
from dynaq.market.bins import market_states
from dynaq.market.features import Feature
from dynaq.storage import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_Q_VALUES = 20_000_000


def best_positions(values: Floats, known: Bools) -> NDArray[np.uint8]:
    """From values by (case, position held, position taken). A tie or unknown case keeps it."""
    held = np.arange(values.shape[1])
    keep = (values[:, held, held] >= values.max(axis=2)) | ~known[:, None]
    return np.where(keep, held, values.argmax(axis=2)).astype(np.uint8, order="C")


@dataclass(frozen=True, eq=False)
class Grid:
    """The axes of a Q table. A feature without edges has one bin, and so no say."""

    features: tuple[Feature, ...]
    levels: Floats  # all that can be held, ascending, with 0 among them
    allowed: Bools  # the levels that can be chosen
    edges: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        if self.n_states * len(self.levels) ** 2 > MAX_Q_VALUES:
            raise ValueError(
                f"{self.n_states:,} market states and {len(self.levels)} positions make a table "
                f"past the limit of {MAX_Q_VALUES:,} values; use fewer features, bins or positions"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) + 1 for edges in self.edges)

    @property
    def n_states(self) -> int:
        return math.prod(self.shape)

    @property
    def flat(self) -> int:
        return self.index(0.0)

    @property
    def used(self) -> dict[str, Floats]:
        """The edges of the features that have any."""
        pairs = zip(self.features, self.edges, strict=True)
        return {feature.name: edges for feature, edges in pairs if len(edges)}

    def index(self, level: float) -> int:
        return int(np.searchsorted(self.levels, level))

    def states(self, columns: Sequence[Floats]) -> NDArray[np.int32]:
        return market_states(columns, self.edges)

    def rows(self) -> NDArray[np.int32]:
        """The features as the runtime takes them."""
        pairs = zip(self.features, self.edges, strict=True)
        return np.array([feature.row(len(edges)) for feature, edges in pairs])

    @property
    def n_memory(self) -> int:
        """The doubles that a trader remembers, as dynaq.h lays them out."""
        return 1 + sum(1 + feature.n_memory for feature in self.features)


@dataclass(frozen=True, eq=False)
class Policy:
    grid: Grid
    q: Floats  # (market state, position held, position taken); -inf where that is not allowed
    visits: Ints  # the training bars in each market state

    def __post_init__(self) -> None:
        self.q.flags.writeable = self.visits.flags.writeable = False

    def actions(self) -> NDArray[np.uint8]:
        """(market state, position held): the best position. Ties and unseen states keep it."""
        return best_positions(self.q, known=self.visits != 0)

    def follow(self, states: NDArray[np.int32], held: int) -> NDArray[np.uint8]:
        """The index of the position taken in each of `states` in turn."""
        actions = self.actions()
        if states.max(initial=-1) >= len(actions) or not 0 <= held < actions.shape[1]:
            raise IndexError("a state or position lies outside this policy's table")
        taken = np.empty(len(states), dtype=np.uint8)
        core.runtime.follow(actions, states, held, taken)
        return taken

    def gains(self, states: NDArray[np.int32], moves: Floats, charges: Floats) -> Floats:
        """Each bar's gain after `charges` (held, taken), from a flat start."""
        held, taken = self._changes(states)
        return np.asarray(self.grid.levels[taken] * moves - charges[held, taken])

    def tally(self, states: NDArray[np.int32]) -> Ints:
        """How often each entry of `q` is used, from a flat start."""
        (held, taken), n_levels = self._changes(states), len(self.grid.levels)
        entries = (states * n_levels + held) * n_levels + taken
        return np.bincount(entries, minlength=self.q.size).reshape(self.q.shape)

    def _changes(self, states: NDArray[np.int32]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        taken = self.follow(states, self.grid.flat)
        return np.insert(taken[:-1], 0, self.grid.flat), taken

    def table(self) -> pd.DataFrame:
        """A row for each market state: its bins, its visits, and the target from each position."""
        grid = self.grid
        bins = [
            pd.IntervalIndex.from_breaks(np.concatenate([[-np.inf], edges, [np.inf]]), name=name)
            for name, edges in grid.used.items()
        ]
        index = pd.MultiIndex.from_product(bins) if bins else pd.Index(["any"], name="state")
        columns = [f"from {level:g}" for level in grid.levels]
        table = pd.DataFrame(grid.levels[self.actions()], index, columns)
        table.insert(0, "visits", self.visits)
        return table

    def plot(self) -> "Figure":
        """The table as heat maps, with visit counts."""
        from dynaq.report.policy_map import policy_figure

        levels = self.grid.levels
        return policy_figure(self.grid.used, levels, levels[self.actions()], self.visits)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        edges = {f"edges_{i}": edges for i, edges in enumerate(self.grid.edges)}
        return {"q": self.q, "visits": self.visits, **edges}

    @classmethod
    def restore(cls, grid: Grid, state: State) -> Self:
        edges = [state.array(f"edges_{i}", np.float64, None) for i in range(len(grid.features))]
        if not all(np.isfinite(cuts).all() and (cuts[1:] > cuts[:-1]).all() for cuts in edges):
            raise ValueError("its bin edges do not ascend")
        grid = Grid(grid.features, grid.levels, grid.allowed, tuple(edges))
        q = state.array("q", np.float64, grid.n_states, len(grid.levels), len(grid.levels))
        visits = state.array("visits", np.int64, grid.n_states)
        sound = np.where(grid.allowed, np.isfinite(q), q == -np.inf).all() and visits.min() >= 0
        if not sound:
            raise ValueError("its Q values or visit counts are impossible")
        return cls(grid, q, visits)
