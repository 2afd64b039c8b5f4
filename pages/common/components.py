"""The bridge to the scripts in assets/components."""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

# One import for all calls: separate imports end in any order, and old data could be drawn last.
_LOADER = """
const loading = import(location.origin + "/lens/components/NAME.js");
export default function (component) {
  loading.then((script) => script.default(component));
}
"""


def mount(
    name: str,
    data: dict[str, Any],
    key: str,
    events: Sequence[str] = (),
    **handlers: Callable[[Any], object],
) -> Any:
    """Run `name`.js on `data`.

    The result has each of `events`, set during the one run that it causes. An event with a
    handler is passed to that before the run, so that the whole page sees its effect.
    """
    renderers = st.session_state.setdefault("renderers", {})
    if name not in renderers:
        script = _LOADER.replace("NAME", name)
        renderers[name] = st.components.v2.component(name, js=script, isolate_styles=False)

    def handle(event: str) -> None:
        if event in handlers and (value := st.session_state[key].get(event)) is not None:
            handlers[event](value)

    callbacks = {f"on_{event}_change": partial(handle, event) for event in [*events, *handlers]}
    return renderers[name](data=data, key=key, **callbacks)


def packed(values: Any, dtype: str) -> dict[str, str]:
    """Encode an array for `unpack` in lens.js. A JSON list would be several times larger."""
    return {
        "dtype": dtype,
        "base64": base64.b64encode(np.asarray(values, dtype).tobytes()).decode(),
    }


def chart(figure: go.Figure, key: str, on_click: Callable[[Any], object] | None = None) -> None:
    """Draw a figure. `on_click` gets the `customdata` of a clicked point, before the next run."""
    data = {"figure": figure.to_json(), "clickable": on_click is not None}
    mount("chart", data, key, click=on_click or (lambda _: None))
