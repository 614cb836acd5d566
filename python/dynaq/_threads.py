"""One thread for BLAS and OpenMP.

Their rounding changes with the number of threads. On work this small, more threads gain nothing,
and on a busy machine they lose tenfold.
"""

import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """Set the limit at once. Used in a `with`, it is lifted at the end."""
    return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> Any:
    """The search takes milliseconds, and only an import can change what it finds."""
    return ThreadpoolController()
