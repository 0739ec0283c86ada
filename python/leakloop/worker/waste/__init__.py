"""Finds the memory that PyTorch's nodes hold although backward does not need it. docs/waste.md has the method."""
