"""pandas, imported when it is first used, so that loading and serving a policy need NumPy alone.

A module on that path takes `pd` from here, and must not use it at import time.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
else:

    class _Pandas:
        def __getattr__(self, name):
            import pandas

            value = vars(self)[name] = getattr(pandas, name)
            return value

    pd = _Pandas()

__all__ = ["pd"]
