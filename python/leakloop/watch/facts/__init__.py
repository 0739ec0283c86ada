"""The plain data that the stages hand on, and what can be read from source files. Nothing here imports PyTorch."""
