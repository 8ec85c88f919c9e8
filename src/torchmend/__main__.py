"""`python -m torchmend`."""

import contextlib
import os
import sys

# `-m` puts the current folder first on the path, where the user's `yaml.py` would be run in place of ours.
with contextlib.suppress(OSError):
    if sys.path[0] in ("", os.getcwd()):  # noqa: PTH109 - pathlib may not be imported yet either
        del sys.path[0]

from torchmend.cli import main

main()
