"""The sidebar: study, model, method and false-alarm rate, which every page obeys."""

from collections.abc import Callable

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.results.analysis import Method
from ood_engine.workspace.results.operating_points import RATES
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import store
from ood_engine.workspace.study.study import Study
from pages.common import state, widgets


def draw() -> None:
    """Draw the sidebar, and start the analysis of the chosen model, whichever page is open."""
    names = store.list_studies()
    with st.sidebar:
        listed = dict(sorted(names.items(), key=lambda entry: entry[1].casefold()))
        _choice("Study", listed, state.study_id(), state.action(state.open_study))
    if state.study_id() not in names:
        st.title("This study is gone")
        st.write("It has been deleted, perhaps in another tab. No other study was changed.")
        st.button("Open the latest study", type="primary", on_click=state.open_study)
        st.stop()
    results = state.current()
    study = results.study
    if study.reference:
        results.start()
    verdicts = results.verdicts() if study.reference else None
    with st.sidebar:
        _choice("Model", study.model_names, study.model_id, state.change(Study.use_model))
        if verdicts:
            _method(verdicts)
        else:
            st.selectbox("Method", [study.method or "auto"], disabled=True)
        st.select_slider(
            "False-alarm rate",
            sorted({*RATES.tolist(), study.false_alarm}),
            study.false_alarm,
            format_func=text.percent,
            help="The share of familiar images that may be flagged by mistake.",
            **widgets.bound("false_alarm", study.false_alarm, state.setter("false_alarm")),
        )
        if verdicts and (shortfall := verdicts.calibration.shortfall(study.false_alarm)):
            st.warning(f"{shortfall} That rate is in use.")
        if verdicts:
            with st.popover("About this method", type="tertiary", icon=":material/info:"):
                if verdicts.method.name == verdicts.analysis.fit.usual_method:
                    st.write(text.markdown(verdicts.analysis.fit.aim))
                _about_method(verdicts.method)


def _method(verdicts: StudyVerdicts) -> None:
    analysis = verdicts.analysis
    titles = {name: method.title for name, method in analysis.methods.items()}
    titles |= {name: f"{title}, slow to fit" for name, title in analysis.fit.on_request.items()}
    reasons = (f"**{title}** is not offered: {why}." for title, why in analysis.unsuited.items())

    def choose(study: Study, name: str) -> None:
        study.method = name
        if name in analysis.fit.on_request and name not in study.costly_methods:
            study.costly_methods.append(name)

    _choice("Method", titles, verdicts.method.name, state.change(choose), "\n\n".join(reasons))


def _about_method(chosen: Method) -> None:
    st.write(text.markdown(chosen.explanation))
    if not chosen.options:
        return

    def set_option(study: Study, name: str, value: float | None) -> None:
        options = study.options.get(chosen.name, {}) | {name: value}
        study.options[chosen.name] = {n: v for n, v in options.items() if v is not None}

    with st.container(horizontal=True):
        for name, option in chosen.options.items():
            kind = int if option["whole"] else float
            value = None if chosen.settings[name] is None else kind(chosen.settings[name])
            stored = widgets.bound(f"{chosen.name}-{name}", value, state.change(set_option, name))
            st.session_state[stored["key"]] = value  # as its `value`, it could not be cleared
            st.number_input(
                name.capitalize(),
                kind(option["low"]),
                kind(option["high"]),
                value=None,
                help=f"{option['help']} Clear it for the default.",
                **stored,
            )


def _choice(
    label: str, names: dict[str, str], chosen: str, on_change: Callable[[str], None], hint: str = ""
) -> None:
    st.selectbox(
        label,
        list(names),
        index=list(names).index(chosen) if chosen in names else None,
        format_func=names.__getitem__,
        help=hint or None,
        **widgets.bound(label, chosen, on_change, names.get(chosen)),
    )
