"""The last check before an edit is shown or written: a file that parsed must still parse."""

import json

from torchmend.model.syntax import syntax_tree_if_valid


def parses(path: str, text: str) -> bool:
    """Checks Python and JSON without running anything. Any other file passes."""
    if path.endswith(".json"):
        try:
            json.loads(text)
        except (ValueError, RecursionError):
            return False
    return not path.endswith((".py", ".ipynb")) or syntax_tree_if_valid(text) is not None
