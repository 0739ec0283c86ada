"""The fourth stage turns a verdict into advice, edits and a report."""
