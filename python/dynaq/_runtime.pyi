from dynaq._fallback._runtime import Trader as Trader
from dynaq._fallback._runtime import extend as extend
from dynaq._fallback._runtime import indicate as indicate
