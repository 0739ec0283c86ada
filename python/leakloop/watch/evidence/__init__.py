"""The second stage examines the heap while the job's variables still exist."""
