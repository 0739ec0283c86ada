"""Runs loops on PyTorch for `--target torch`."""
