"""Reports as data: merging them, saving them, and showing them as text or as a page. Nothing here needs PyTorch."""
