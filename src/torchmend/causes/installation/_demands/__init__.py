"""The causes of a release that the repository does not accept. The package tells which it is."""
