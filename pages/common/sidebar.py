"""The sidebar: study, model, method and false-alarm rate, which every page obeys."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace import study as studies
from ood_engine.workspace.analysis import Method
from ood_engine.workspace.operating import RATES
from ood_engine.workspace.verdicts import Verdicts
from pages.common import state


def draw() -> None:
    with st.sidebar:
        names = studies.list_studies() if state.study_id() else {}
        listed = sorted(names, key=lambda study_id: names[study_id].casefold())
        st.selectbox(
            "Study",
            listed,
            format_func=names.__getitem__,
            **_bound("study", state.study_id(), state.open_study),
        )
        study = state.study()
        st.selectbox("Model", list(study.models), **_setting("model", study.model))
        verdicts = state.ready_verdicts()
        if verdicts:
            _method(verdicts)
        else:
            st.selectbox("Method", [study.method], disabled=True)
        st.select_slider(
            "False-alarm rate",
            sorted({*RATES.tolist(), study.false_alarm}),
            format_func=text.percent,
            help="The share of familiar images that may be flagged by mistake.",
            **_setting("false_alarm", study.false_alarm),
        )
        if verdicts and (shortfall := verdicts.method.calibration.shortfall(study.false_alarm)):
            st.warning(f"{shortfall} That rate is in use.")
        if verdicts:
            _about_method(verdicts.method)


def _method(verdicts: Verdicts) -> None:
    methods, chosen = verdicts.analysis.methods, verdicts.method
    unsuited = verdicts.analysis.summary["unsuited"].items()
    st.selectbox(
        "Method",
        list(methods),
        format_func=lambda name: methods[name].title,
        help="\n\n".join(f"**{title}** is not offered: {why}." for title, why in unsuited) or None,
        **_setting("method", chosen.name),
    )


def _about_method(chosen: Method) -> None:
    st.caption(text.markdown(chosen.explanation))
    if not chosen.options:
        return
    with st.expander("Method options"):
        for name, option in chosen.options.items():
            kind = int if option["whole"] else float
            value = chosen.settings[name]

            def store(value: float | None, name: str = name) -> None:
                with state.edit() as study:
                    others = study.options.get(chosen.name, {}).items()
                    given = {} if value is None else {name: value}
                    study.options[chosen.name] = {n: v for n, v in others if n != name} | given

            st.number_input(
                name.capitalize(),
                kind(option["low"]),
                kind(option["high"]),
                value=None,
                help=f"{option['help']} Clear it for the default.",
                **_bound(f"{chosen.name}-{name}", None if value is None else kind(value), store),
            )


def _setting(name: str, value: Any) -> dict[str, Any]:
    return _bound(name, value, lambda new: state.update(**{name: new}))


def _bound(name: str, value: Any, store: Callable[[Any], None]) -> dict[str, Any]:
    """Widget arguments that show a stored value, which pages and other tabs also change."""
    key = f"sidebar-{name}"
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: store(st.session_state[key])}
