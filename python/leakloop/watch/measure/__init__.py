"""The first stage takes a sample after each iteration of each loop."""
