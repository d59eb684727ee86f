"""The works that `speed.py` measures."""
