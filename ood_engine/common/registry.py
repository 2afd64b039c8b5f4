"""Classes by name. Saved files refer to scorers, recipes and heads by these names."""

import importlib
import pkgutil
from typing import TypeVar

from ood_engine.errors import UserError

T = TypeVar("T")


class Registry(dict[str, type[T]]):
    """Maps names to classes. A base class adds each subclass from its `__init_subclass__`."""

    def __init__(self, noun: str) -> None:
        super().__init__()
        self.noun = noun
        self._discovered: set[str] = set()

    def add(self, name: str, new: type[T]) -> None:
        if name in self:
            raise TypeError(
                f"{new.__name__} needs a name of its own: the {self.noun} {name!r} is "
                f"{self[name].__name__}, and saved files rely on that."
            )
        self[name] = new

    def __missing__(self, name: str) -> type[T]:
        raise UserError(f"There is no {self.noun} {name!r}. Choose from {', '.join(self)}.")

    def discover(self, package: str, first: str = "") -> None:
        """Import every module of `package`, once. With `first`, sort the other names after it."""
        if package in self._discovered:
            return
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
            importlib.import_module(f"{package}.{module.name}")
        for name in sorted(self, key=lambda name: (name != first, name)) if first else ():
            self[name] = self.pop(name)
        self._discovered.add(package)
