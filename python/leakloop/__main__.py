import sys

from leakloop.cli import main

sys.exit(main())
