from dynaq._fallback._replay import replay as replay
