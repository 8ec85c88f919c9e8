"""The causes that stop a build, which are judged together since each needs the one before it to be absent."""
