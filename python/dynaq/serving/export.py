"""A saved policy as JSON values, or as a C header for dynaq.h."""

import re
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from dynaq.control.policy import Policy
from dynaq.market.feature_kinds import KINDS
from dynaq.serving.symbol_feed import SymbolFeed


def table_of(saved: Any) -> Policy:
    """The table policy of a strategy, or a task's policy itself."""
    policy = getattr(saved, "policy", saved)
    if not isinstance(policy, Policy):
        raise ValueError(f"this needs a strategy or a task's policy, not a saved {saved.kind}")
    return policy


def _exportable(saved: Any) -> Policy:
    if getattr(saved, "pooled", False):
        raise ValueError(
            "a policy for a panel or a pair, or one sized by risk, needs more than its table; "
            "serve it from Python, or with `dynaq signal`"
        )
    return table_of(saved)


def as_json(saved: Any) -> dict[str, Any]:
    """The settings and arrays of a strategy or a task's policy, as strict JSON values."""
    edges = _exportable(saved).grid.edges
    settings, arrays = saved._state()
    settings.pop("baseline", None)
    kinds = settings.get("features", [{"kind": "input"}] * len(edges))
    features = [
        {"name": name, **kind, "edges": edges[name].tolist()}
        for name, kind in zip(edges, kinds, strict=True)
    ]
    tables = {
        name: np.where(np.isfinite(array), array, np.array(None)).tolist()
        for name, array in arrays.items()
        if not name.startswith(("edges_", "baseline.", "c."))
    }
    return {"kind": saved.kind, **settings, "features": features, **tables}


def as_c_header(saved: Any, name: str = "policy") -> str:
    """The table as C arrays. A strategy's header also defines `name`, a dynaq_policy."""
    if not re.fullmatch(r"[A-Za-z]\w{0,47}", name, re.ASCII) or name.lower().startswith("dynaq"):
        raise ValueError(
            f"the name must be a C identifier that does not start with dynaq: {name!r}"
        )
    policy = _exportable(saved)
    if saved is not policy and saved.terms.session:
        raise ValueError("dynaq.h keeps no session; serve this policy from Python")
    templates = Environment(
        loader=PackageLoader("dynaq.serving"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["comment"] = _comment
    return templates.get_template("policy.h").render(
        name=name,
        saved=saved,
        feed=None if saved is policy else SymbolFeed(saved.served()),
        kinds=KINDS,
        features=list(policy.grid.edges),
        shape=policy.by_period.shape,
        edges=np.concatenate([*policy.grid.edges.values()]).tolist() or [0.0],  # none is empty in C
        levels=policy.levels.tolist(),
        actions=policy.actions.ravel().tolist(),
    )


def _comment(text: str) -> str:
    """With nothing left that could end a C comment, or be read as a trigraph or a line splice."""
    return re.sub(r"[^\w ().,:+-]", "_", text, flags=re.ASCII)
