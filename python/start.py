"""How the `leakloop` program enters the package beside this file, which need not be installed."""

import sys

if __name__ == "__main__":
    if sys.argv[1] == "worker":
        from leakloop.worker.server import main as serve

        sys.exit(serve(sys.argv[2]))
    from leakloop.cli import main

    sys.exit(main())
