"""Enters this package by its path, for a Python in which it is not installed."""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    # By itself, so that nothing else beside it, such as another Python's packages, comes into view.
    sys.path[0] = ""
    spec = importlib.util.spec_from_file_location("leakloop", Path(__file__).with_name("__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["leakloop"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["leakloop"])

    if sys.argv[1] == "worker":
        from leakloop.worker.loops import Loops
        from leakloop.worker.server import serve
        from leakloop.worker.steps import Steps

        sys.exit(serve(Steps if sys.argv[2] == "steps" else lambda channel: Loops(sys.argv[2])))
    if sys.argv[1] == "resident":
        from leakloop.worker import resident

        sys.exit(resident.main())
    if sys.argv[1] == "trial":
        from leakloop.watch.process.trials import run_trial

        sys.exit(run_trial(sys.argv[2]))
    if sys.argv[1] == "resume":
        from leakloop.commands.watch import resume

        sys.exit(resume(sys.argv[2], sys.argv[3:]))
    from leakloop.cli import main

    sys.exit(main())
