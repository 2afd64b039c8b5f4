"""Arguments for widgets whose value is kept elsewhere, such as in the study."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from pages.common import state


def on_edit(key: str, shown: Any, save: Callable[[Any], object]) -> Callable[[], None]:
    """Return an `on_change` that calls `save` when the user changes the value `shown`.

    For a moment the browser still reports a widget that has been replaced. Streamlit takes that
    for a change, and saving it would bring the old value back.
    """

    def changed() -> None:
        nonlocal shown
        if st.session_state[key] != shown:
            shown = st.session_state[key]
            save(shown)

    return changed


def bound(
    name: str, value: Any, save: Callable[[Any], object], label: str | None = None
) -> dict[str, Any]:
    """Return arguments for a widget that shows a stored value, which others may also change.

    A value that came from elsewhere gets a new widget, since the old one would keep its own.
    """
    memory = st.session_state.setdefault(state.key(f"shown-{name}"), {"turn": 0})
    if (memory.get("value"), memory.get("label", label)) != (value, label):
        memory["turn"] += 1
    memory.update(value=value, label=label)
    key = state.key(f"bound-{name}-{memory['turn']}")

    def edited(chosen: Any) -> None:
        memory["value"] = chosen
        memory.pop("label", None)
        save(chosen)

    return {"key": key, "on_change": on_edit(key, value, edited)}
