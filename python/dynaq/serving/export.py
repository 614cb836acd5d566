"""A fitted strategy as JSON values, or as a C header for dynaq.h."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from dynaq.market.features import KINDS, Input, describe
from dynaq.serving.trader import needs_positive_prices
from dynaq.trading.strategy import Strategy


def as_json(strategy: Strategy) -> dict[str, Any]:
    """`actions[state][held]` and `q[state][held][taken]` are indexed by place in `levels`."""
    policy, grid = strategy.policy, strategy.policy.grid
    return {
        "features": [
            {"name": feature.name, **describe(feature), "edges": edges.tolist()}
            for feature, edges in zip(grid.features, grid.edges, strict=True)
        ],
        "levels": grid.levels.tolist(),
        "actions": policy.actions().tolist(),
        "q": np.where(np.isfinite(policy.q), policy.q, np.array(None)).tolist(),
        "visits": policy.visits.tolist(),
        "seed": strategy.seed,
        "terms": asdict(strategy.terms),
        "learning": asdict(strategy.settings),
        "training": asdict(strategy.training),
    }


def as_c_header(strategy: Strategy, name: str = "policy") -> str:
    """Defines `name`, a dynaq_policy, and NAME_MEMORY and NAME_INPUTS, the sizes that it needs."""
    if not re.fullmatch(r"[A-Za-z]\w{0,47}", name, re.ASCII) or name.lower().startswith("dynaq"):
        raise ValueError(
            f"the name must be a C identifier that does not start with dynaq: {name!r}"
        )
    policy, grid = strategy.policy, strategy.policy.grid
    features = [
        {"kind": KINDS[row[0]].upper(), "fields": row[1:], "name": feature.name}
        for feature, row in zip(grid.features, grid.rows().tolist(), strict=True)
    ]
    templates = Environment(
        loader=PackageLoader("dynaq.serving"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters.update(comment=_comment, rows=_rows)
    return templates.get_template("policy.h").render(
        name=name,
        training=strategy.training,
        features=features,
        n_memory=grid.n_memory,
        n_inputs=sum(isinstance(feature, Input) for feature in grid.features),
        needs_positive=int(needs_positive_prices(strategy)),
        edges=np.concatenate(grid.edges).tolist() or [0.0],  # C has no empty arrays
        levels=grid.levels.tolist(),
        actions=policy.actions().ravel().tolist(),
    )


def _comment(text: str) -> str:
    """With nothing left that could end a C comment, or be read as a trigraph or a line splice."""
    return re.sub(r"[^\w ().,:+-]", "_", text, flags=re.ASCII)


def _rows(numbers: list[float], per_row: int) -> Iterable[str]:
    """`repr` gives 17 digits at most, which a C compiler reads back to the same double."""
    for start in range(0, len(numbers), per_row):
        yield ", ".join(map(repr, numbers[start : start + per_row]))
