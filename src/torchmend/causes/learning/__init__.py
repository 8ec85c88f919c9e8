"""Training that runs, and learns wrongly. No log shows these: the runtime notices them in the first steps."""
