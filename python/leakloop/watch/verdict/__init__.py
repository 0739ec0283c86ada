"""The third stage gives the verdict, as a pure function of the evidence."""
