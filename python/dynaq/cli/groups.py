"""Groups of options that several commands share, which Typer has no way to declare."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any


def with_group(name: str, build: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Give a command the options of `build`, and pass it what `build` makes of them as `name`."""
    group = inspect.signature(build, eval_str=True).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**options: Any) -> None:
            built = build(**{option: options.pop(option) for option in group})
            command(**options, **(built if spread else {name: built}))

        signature = inspect.signature(command, eval_str=True)
        spread = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD  # as in **name
        own = [parameter for parameter in signature.parameters.values() if parameter.name != name]
        every = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *group.values())]
        vars(run)["__signature__"] = signature.replace(parameters=every)
        return run

    return decorate
