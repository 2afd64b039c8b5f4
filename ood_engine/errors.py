"""The one error that users are meant to read."""


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line and names the cause."""


class AmbiguousSource(UserError):
    """A reference that seems to hold more than known images.

    `folder` is the path of the known images alone, if one folder holds them all.
    """

    def __init__(self, message: str, path: str = "", folder: str | None = None) -> None:
        super().__init__(message)
        self.path, self.folder = path, folder


def one_line(error: BaseException) -> str:
    """The cause of `error`, fit for a table cell or a terminal line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return " ".join(str(error).split()) or type(error).__name__
