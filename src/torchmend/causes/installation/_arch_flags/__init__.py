"""The causes of a build's fixed architecture flags, which one edit mends together."""
