"""Releases have had `ownership_causes` under this name."""

from leakloop.worker.ownership_causes import *  # noqa: F403
