"""The stages of `refresh_history.py`: fetch the releases, summarise each file, and join the summaries."""
