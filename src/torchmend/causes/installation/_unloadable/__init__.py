"""The causes of an extension that cannot be loaded."""
