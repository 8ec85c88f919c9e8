"""The error that means "torchmend could not do its job" (exit status 2)."""

from torchmend.model.text import Text


class InputError(ValueError):
    """An input or an option cannot be used. `message` is one line that names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


def cannot_read(path: object, error: OSError) -> InputError:
    return InputError(Text("cannot read `{path}`: {reason}", path=path, reason=error.strerror or error))
