"""Tabular Q-learning and Dyna-Q for trading, with an honest out-of-sample verdict."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from dynaq._core import backend as backend

if TYPE_CHECKING:
    from dynaq._files import FilePath
    from dynaq.finance import options as options
    from dynaq.finance.forecast import ForecastStrategy as ForecastStrategy
    from dynaq.finance.portfolio import optimize_portfolio as optimize_portfolio
    from dynaq.market import features as features
    from dynaq.market import simulate as simulate
    from dynaq.market.costs import Costs as Costs
    from dynaq.market.prices import PriceWarning as PriceWarning
    from dynaq.market.prices import read_closes as read_closes
    from dynaq.market.prices import read_panel as read_panel
    from dynaq.market.prices import read_prices as read_prices
    from dynaq.market.prices.quotes import read_quotes as read_quotes
    from dynaq.market.prices.quotes import read_trades as read_trades
    from dynaq.market.sample import sample_prices as sample_prices
    from dynaq.market.sizing import Risk as Risk
    from dynaq.research.backtest import backtest as backtest
    from dynaq.research.compare import compare as compare
    from dynaq.research.result import Result as Result
    from dynaq.research.sweep import sweep as sweep
    from dynaq.research.walkforward import WalkForward as WalkForward
    from dynaq.research.walkforward import walk_forward as walk_forward
    from dynaq.rl.learner import QLearner as QLearner
    from dynaq.rl.mdp import MDP as MDP
    from dynaq.rl.offline import evaluate_offline as evaluate_offline
    from dynaq.rl.offline import fit_offline as fit_offline
    from dynaq.rl.schedules import Geometric as Geometric
    from dynaq.rl.schedules import Harmonic as Harmonic
    from dynaq.rl.simulator import Simulator as Simulator
    from dynaq.rl.solvers import evaluate as evaluate
    from dynaq.rl.solvers import solve as solve
    from dynaq.serving.guards import GuardError as GuardError
    from dynaq.serving.trader import Trader as Trader
    from dynaq.tasks.execution import Execution as Execution
    from dynaq.tasks.limit_orders.task import LimitOrders as LimitOrders
    from dynaq.tasks.mean_reversion import MeanReversion as MeanReversion
    from dynaq.trading.env import TradingEnv as TradingEnv
    from dynaq.trading.pair import Pair as Pair
    from dynaq.trading.strategy import Strategy as Strategy

__version__ = "0.2.0"

_Saved = TypeVar("_Saved")

# Each name loads its module on first use, so that a host that only learns never loads pandas.
_HOMES = {
    "research.compare": ["compare"],
    "finance.forecast": ["ForecastStrategy"],
    "finance.options": ["options"],
    "finance.portfolio": ["optimize_portfolio"],
    "research.backtest": ["backtest"],
    "market.costs": ["Costs"],
    "market.features": ["features"],
    "market.prices": ["PriceWarning", "read_closes", "read_panel", "read_prices"],
    "market.prices.quotes": ["read_quotes", "read_trades"],
    "research.result": ["Result"],
    "market.sample": ["sample_prices"],
    "market.sizing": ["Risk"],
    "market.simulate": ["simulate"],
    "rl.learner": ["QLearner"],
    "rl.mdp": ["MDP"],
    "rl.offline": ["evaluate_offline", "fit_offline"],
    "rl.simulator": ["Simulator"],
    "rl.schedules": ["Geometric", "Harmonic"],
    "rl.solvers": ["evaluate", "solve"],
    "trading.env": ["TradingEnv"],
    "trading.pair": ["Pair"],
    "trading.strategy": ["Strategy"],
    "research.sweep": ["sweep"],
    "serving.guards": ["GuardError"],
    "serving.trader": ["Trader"],
    "research.walkforward": ["WalkForward", "walk_forward"],
    "tasks.execution": ["Execution"],
    "tasks.limit_orders.task": ["LimitOrders"],
    "tasks.mean_reversion": ["MeanReversion"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
_CLASS_OF_KIND = {
    "learner": ("rl.learner", "QLearner"),
    "strategy": ("trading.strategy", "Strategy"),
    "execution": ("tasks.execution_policy", "ExecutionPolicy"),
    "limit_orders": ("tasks.limit_orders.policy", "LimitOrderPolicy"),
    "mean_reversion": ("tasks.reversion_policy", "MeanReversionPolicy"),
}


@overload
def load(path: "FilePath", expected: "type[_Saved]") -> "_Saved": ...
@overload
def load(path: "FilePath", expected: None = None) -> Any: ...
def load(path: "FilePath", expected: Any = None) -> Any:
    """Open what `save` wrote. No code is ever run.

    Parameters
    ----------
    path : path
        A `.dynaq` file of this release or an earlier one.
    expected : class, optional
        Such as `dq.Strategy`. A file of another kind is then refused, and type checkers know what
        is returned.

    Returns
    -------
    Strategy, QLearner or a task's policy
        As it was when it was saved. A damaged file is a ValueError.
    """
    from dynaq import storage

    kind, state = storage.read(path)
    if expected is not None and kind != (wanted := getattr(expected, "kind", expected)):
        raise ValueError(f"{path} holds a saved {kind}, and this needs a {wanted}")
    if kind not in _CLASS_OF_KIND:
        raise ValueError(f"{path} holds a {kind!r}, which this dynaq does not know; upgrade dynaq")
    module, name = _CLASS_OF_KIND[kind]
    restore = getattr(import_module(f"dynaq.{module}"), name)._restore
    with storage.blaming(path):
        return restore(state)


def get_include() -> str:
    """The folder that holds dynaq.h, for a C or C++ compiler's include path."""
    return str(Path(__file__).with_name("include"))


if not TYPE_CHECKING:  # to a checker, a module's __getattr__ would make every misspelt name valid
    __all__ = sorted([*_HOME_OF, "backend", "get_include", "load"])

    def __getattr__(name):
        if name not in _HOME_OF:
            raise AttributeError(f"module 'dynaq' has no attribute {name!r}")
        module = import_module(f"dynaq.{_HOME_OF[name]}")
        value = globals()[name] = getattr(module, name, module)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOME_OF})
