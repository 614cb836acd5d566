from dynaq._fallback._panel import deviations as deviations
from dynaq._fallback._panel import running_means as running_means
from dynaq._fallback._panel import scores as scores
from dynaq._fallback._panel import shares as shares
from dynaq._fallback._panel import size as size
