"""Sutton and Barto's Dyna maze: the more an agent plans, the fewer episodes it needs."""

from pathlib import Path

from dynaq.cli.output import print_table, say

_PLANNING_STEPS = (0, 5, 50)
_RUNS = 30
_EPISODES = 50
_NEAR_BEST = 25  # steps; an agent that still explores takes about 17


def run(folder: Path, seed: int) -> None:
    import numpy as np

    from dynaq.report.learning import maze_figure
    from dynaq.rl.grids import DYNA_MAZE, MOVES, GridWorld
    from dynaq.rl.learner import QLearner
    from dynaq.rl.solvers import solve

    maze = GridWorld(DYNA_MAZE)
    shape = maze.mdp.n_states, maze.mdp.n_actions
    curves, rows = {}, []
    for n in _PLANNING_STEPS:
        learners = [
            QLearner(*shape, 0.95, alpha=0.1, epsilon=0.1, planning_steps=n, seed=seed * _RUNS + i)
            for i in range(_RUNS)
        ]
        lengths = np.mean(
            [each.train(maze.mdp, episodes=_EPISODES).lengths for each in learners], 0
        )
        curves[f"{n} planning steps"] = lengths
        near = np.flatnonzero(lengths <= _NEAR_BEST)
        needed = str(near[0] + 1) if len(near) else f"over {_EPISODES}"
        rows.append([str(n), needed, f"{lengths.sum():,.0f}"])

    say(f"The Dyna maze: means of {_RUNS} runs of {_EPISODES} episodes each.")
    print_table(["Planning steps", f"Episodes to a {_NEAR_BEST}-step run", "Steps in all"], rows)

    shortest = maze.path(solve(maze.mdp, gamma=0.95).policy) or []
    paths = [maze.path(learner.policy()) or [] for learner in learners]
    best = min(range(_RUNS), key=lambda i: len(paths[i]) or maze.mdp.n_states)
    found = sum(len(path) == len(shortest) for path in paths)
    say(f"The shortest path has {len(shortest) - 1} steps.")
    say(f"With {_PLANNING_STEPS[-1]} planning steps, {found} of {_RUNS} runs found it.")

    values, moves = learners[best].q.max(axis=1), np.array(MOVES)[learners[best].policy()]
    picture = folder / "maze.png"
    maze_figure(maze.cells, values, moves, paths[best], curves).savefig(picture)
    say(f"Picture, with the best run's path: {picture}")
