"""The causes of a name that a release lacks. The package tells which it is."""
