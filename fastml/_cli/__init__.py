"""The commands of `python -m fastml`."""
