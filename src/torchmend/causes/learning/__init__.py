"""Training that runs, and learns wrongly. Few logs show it, so the runtime looks in the first steps."""
