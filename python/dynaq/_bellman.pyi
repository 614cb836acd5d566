from dynaq._fallback._bellman import Rows as Rows
from dynaq._fallback._bellman import add_scaled as add_scaled
from dynaq._fallback._bellman import best_rows as best_rows
from dynaq._fallback._bellman import dot as dot
