"""Python imports this at its start, because `leakloop watch` has put this folder on PYTHONPATH for its job.

Any release of Python may do so, also one that is too old for leakloop."""

import os
import sys


def _attach(package):  # type: ignore[no-untyped-def]
    import importlib.util

    if "leakloop" not in sys.modules:
        spec = importlib.util.spec_from_file_location("leakloop", os.path.join(package, "__init__.py"))
        assert spec is not None and spec.loader is not None
        sys.modules["leakloop"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["leakloop"])
    importlib.import_module("leakloop.watch.process.child").attach()


_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _here]

# The installation's own module of this name is hidden by this one, and must run too.
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    pass
finally:
    sys.modules.setdefault("sitecustomize", _ours)

if sys.version_info[:2] >= (3, 9) and "LEAKLOOP_JOB" in os.environ:  # noqa: UP036
    try:
        _attach(os.path.dirname(os.path.dirname(_here)))  # type: ignore[no-untyped-call]
    except Exception as error:
        sys.stderr.write("leakloop: this process runs unwatched, because of " + repr(error) + "\n")
