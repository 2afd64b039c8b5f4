"""How long work tells its caller where it stands."""

from collections.abc import Callable

# (stage in plain words, steps done, steps in all). Raising from it stops the work.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """Report to nobody."""
