"""`dynaq bench`: the main calls, timed beside a fixed loop and against an earlier run."""
