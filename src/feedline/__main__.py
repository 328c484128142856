"""`python -m feedline`."""

import sys

from feedline.cli.main import main

sys.exit(main())
