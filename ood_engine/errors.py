"""The one error that users are meant to read."""


class UserError(ValueError):
    """A mistake that the user can mend. The message is one line and names the cause.

    Example:
        >>> try:
        ...     Detector.load("missing.detector")
        ... except UserError as error:
        ...     print(error)
        There is no detector file at missing.detector.
    """


class AmbiguousSource(UserError):
    """A reference that seems to hold more than known images.

    `folder` is the path of the known images alone, if one folder holds them all.
    """

    def __init__(self, message: str, path: str = "", folder: str | None = None) -> None:
        super().__init__(message)
        self.path, self.folder = path, folder


def one_line(error: BaseException) -> str:
    """Return the cause of `error`, fit for a table cell or a terminal line."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return " ".join(str(error).split()) or type(error).__name__
