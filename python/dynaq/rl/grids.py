"""Grid worlds drawn as text, and the four of Sutton and Barto's Reinforcement Learning."""

import numpy as np
from numpy.typing import ArrayLike

from dynaq._checks import MaybeNone, real_number
from dynaq.rl.mdp import MDP

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # north, east, south, west
_CELLS = "S start, G goal, # wall, C cliff, . empty"

DYNA_MAZE = """
.......#G
..#....#.
S.#....#.
..#......
.....#...
.........
"""
_WALLED = "........G ......... ......... {} ......... ...S....."
BLOCKING_MAZES = _WALLED.format("########."), _WALLED.format(".########")  # before and after
SHORTCUT_MAZES = _WALLED.format(".########"), _WALLED.format(".#######.")
CLIFF = """
............
............
............
SCCCCCCCCCCG
"""


class GridWorld:
    """A maze drawn as text. The state is `row * width + column`, and the actions are `MOVES`.

    Parameters
    ----------
    layout
        Rows of cells, split at white space: S start, G goal, # wall, C cliff, . empty. A move into
        a wall or off the grid stays put, and one onto a cliff leads back to the start.
    step_reward, goal_reward, cliff_reward
        Each move earns one of these, by the cell that it reaches.

    Attributes
    ----------
    mdp
        The maze as an `MDP`.

    Examples
    --------
    >>> from dynaq.rl.grids import GridWorld
    >>> maze = GridWorld("S#G ...")
    >>> maze.path(dq.solve(maze.mdp).policy)
    [0, 3, 4, 5, 2]
    """

    def __init__(
        self,
        layout: str,
        step_reward: float = 0.0,
        goal_reward: float = 1.0,
        cliff_reward: float = -100.0,
    ) -> None:
        rows = layout.split()
        text = "".join(rows)
        if len(set(map(len, rows))) != 1 or text.count("S") != 1 or set(text) - set("SG#C."):
            raise ValueError(f"a layout needs rows of one length, with one S; cells are {_CELLS}")
        self.cells = np.array([list(row) for row in rows])
        self.start = text.index("S")
        cells, (height, width) = self.cells.ravel(), self.cells.shape

        states, actions = np.divmod(np.arange(len(MOVES) * len(cells)), len(MOVES))
        down, right = np.array(MOVES)[actions].T
        reached = np.clip(states // width + down, 0, height - 1) * width
        reached += np.clip(states % width + right, 0, width - 1)
        rewards = np.select(
            [cells[reached] == "G", cells[reached] == "C"],
            [real_number("goal_reward", goal_reward), real_number("cliff_reward", cliff_reward)],
            real_number("step_reward", step_reward),
        )
        reached = np.select(
            [cells[reached] == "#", cells[reached] == "C"], [states, self.start], reached
        )
        self._moves = reached.reshape(-1, len(MOVES))
        self.mdp = MDP.from_outcomes(
            *self._moves.shape, states, actions, reached, np.ones(len(states)),
            rewards.reshape(self._moves.shape), np.isin(cells, list("G#C")), self.start,
        )  # fmt: skip

    def path(self, policy: ArrayLike) -> list[int] | MaybeNone:
        """Follow a policy from the start.

        Parameters
        ----------
        policy
            An action for each state.

        Returns
        -------
        list or None
            The states visited up to a goal, or None if the policy reaches none.
        """
        actions, path = np.asarray(policy), [self.start]
        while not self.mdp.terminal[path[-1]]:
            if len(path) > self.cells.size:
                return None
            path.append(int(self._moves[path[-1], actions[path[-1]]]))
        return path
