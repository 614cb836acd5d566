import sys

from dynaq.cli import main

sys.exit(main())
