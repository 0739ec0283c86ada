"""Counting what PyTorch holds, and finding who holds it."""
