"""Names the leak in a PyTorch training loop: `python -m leakloop train.py`, `with watching() as report:` around any
code, `%%leakloop` in a notebook, or `assert_steady(step)` in a test."""

from typing import Any

__version__ = "0.2.0"

from leakloop.inside import Report, watching
from leakloop.testing import assert_steady

__all__ = ["Report", "assert_steady", "watching"]


def load_ipython_extension(shell: Any) -> None:
    from leakloop.notebook import LeakloopMagics

    shell.register_magics(LeakloopMagics)
