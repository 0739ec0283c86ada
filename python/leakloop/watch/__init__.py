"""Diagnoses an unedited script. Nothing imports PyTorch before the script does."""
