from dynaq._fallback._control import back_up as back_up
from dynaq._fallback._control import follow as follow
from dynaq._fallback._control import play as play
