"""Buying one lot with limit orders: on a book whose queues foretell its moves, then on noise."""

from pathlib import Path

from dynaq.cli.execute_quotes import show
from dynaq.cli.output import say


def run(folder: Path, seed: int) -> None:
    from dynaq.tasks.limit_orders.task import LimitOrders

    task = LimitOrders(shares=100, seconds=60, periods=12)
    say("A simulated book, in which the price tends to move toward the shorter queue.")
    replay = task.replay(*task.simulate(4000, seed))
    show(replay)

    noise = task.replay(*task.simulate(4000, seed, strength=0))
    saving = noise.savings.loc[noise.best_rule]
    say()
    say(
        f"Where the queues foretell nothing, the policy saves {saving['mean']:.2f} bps against "
        f"the best fixed rule: {saving['verdict']}."
    )
    picture = folder / "limit-orders-policy.png"
    replay.policy.plot().savefig(picture)
    say(f"Picture: {picture}")
