"""The callback through which long work reports its progress."""

from collections.abc import Callable

# (stage in plain words, steps done, steps in all). Raising from it stops the work.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """Ignore the report. This is the default wherever progress is optional."""
