"""Names the leak in a PyTorch training loop: `python -m leakloop train.py`, or `assert_steady(step)` in a test."""

from leakloop.testing import assert_steady

__all__ = ["assert_steady"]
