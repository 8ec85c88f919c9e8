"""Python source as `ast` reads it. Nothing is run."""

import ast
import warnings


def syntax_tree(text: str) -> ast.Module:
    """Calls `ast.parse` without its warnings about the user's escapes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def syntax_tree_if_valid(text: str) -> ast.Module | None:
    try:
        return syntax_tree(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
