"""Runs loops on PyTorch, and closed steps on any framework, for the C++ programs."""
