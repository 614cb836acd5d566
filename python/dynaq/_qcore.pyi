from dynaq._fallback._qcore import Engine as Engine
from dynaq._fallback._qcore import build_aliases as build_aliases
