"""How a Strategy learns."""

from dataclasses import dataclass

from dynaq._checks import one_of, real_number, whole_number
from dynaq.control.trainer import LEARNERS

MAX_BINS = 256


@dataclass(frozen=True)
class Learning:
    """The arguments of `Strategy` that say how it learns, checked."""

    learner: str
    risk_aversion: float
    bins: int | None
    gamma: float
    aim: str
    reward: str
    planning_steps: int
    drift: str

    def __post_init__(self) -> None:
        one_of("learner", self.learner, LEARNERS)
        one_of("aim", self.aim, ("sharpe", "profit"))
        one_of("reward", self.reward, ("bar", "trade"))
        one_of("drift", self.drift, ("learn", "none"))
        checked = {
            "risk_aversion": real_number("risk_aversion", self.risk_aversion, low=0),
            "bins": None if self.bins is None else whole_number("bins", self.bins, 2, MAX_BINS),
            "gamma": real_number("gamma", self.gamma, 0, 0.9999),
            "planning_steps": whole_number("planning_steps", self.planning_steps, 0, 10_000),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.learner == "dyna" and (self.reward != "bar" or self.planning_steps):
            raise ValueError(
                'reward and planning_steps are for learner="q" and "dyna-q"; '
                "the default learner plans on every bar's reward until its table is exact"
            )
