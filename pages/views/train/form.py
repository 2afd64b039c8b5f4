"""The choices for a training run."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ood_engine.common import text
from ood_engine.common.options import Option
from ood_engine.data.roles import Role
from ood_engine.training.recipes import RECIPES
from ood_engine.training.settings import DEPTH_TITLES, DEPTHS, Settings, parse_option
from ood_engine.workspace.study.study import Study
from pages.common import errors, state

_AUTOMATIC = "automatic"


def draw(study: Study, is_busy: bool) -> tuple[str, dict[str, Any]] | None:
    """Return a model's id and the fields of `Settings`, in the run in which the user starts."""
    st.subheader("Or choose a recipe")
    base_field = _kept(f"base-{study.model_id}")
    if from_lab := st.session_state.pop(state.key("lab-choice"), None):
        st.session_state[base_field["key"]], strengths = from_lab
        st.session_state[_kept("recipe")["key"]] = "doe"
        st.session_state[_kept("doe-strengths")["key"]] = ", ".join(f"{s:g}" for s in strengths)
        st.session_state[state.key("train-panel-open")] = True
    first, left, right = st.columns([2, 3, 3])
    names = study.model_names
    chosen_first = sorted(names, key=lambda model_id: model_id != study.model_id)
    base = first.selectbox("Start from", chosen_first, format_func=names.__getitem__, **base_field)
    name = left.selectbox(
        "Recipe", list(RECIPES), format_func=lambda n: RECIPES[n].title, **_kept("recipe")
    )
    recipe = RECIPES[name]
    left.caption(recipe.summary + (f" ({recipe.paper})" if recipe.paper else ""))
    depth = right.radio(
        "How much trains",
        list(DEPTHS),
        format_func=DEPTH_TITLES.__getitem__,
        horizontal=True,
        **_kept("depth"),
    )
    right.caption(DEPTHS[depth])

    with _settings_panel():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            chosen = _general_settings()
        with st.container(horizontal=True):
            typed = {key: _option(name, key, option) for key, option in recipe.options.items()}

    if recipe.needs_outliers and not study.with_role(Role.OUTLIERS):
        st.caption(
            "This study has no outliers, so they will be generated from the reference. Real ones, "
            "added on Data and model, teach more."
        )
    label = f"Train a copy of {text.markdown(names[base])}"
    pressed = st.button(label, icon=":material/play_arrow:", disabled=is_busy)
    with errors.shown("train"):
        if pressed:
            options = {key: parse_option(key, each) for key, each in typed.items() if each.strip()}
            chosen |= {"recipe": name, "depth": depth, "options": options}
            Settings(**chosen)
            return base, chosen
    return None


def _kept(name: str) -> dict[str, Any]:
    return state.kept(f"train-{name}")


def _settings_panel() -> DeltaGenerator:
    """Return an expander that is as the user left it, even after a visit to another page."""
    key, remembered = state.key("train-panel"), state.key("train-panel-open")
    st.session_state[key] = st.session_state.get(remembered, False)
    return st.expander(
        "Settings: left empty, they follow the model",
        key=key,
        on_change=lambda: st.session_state.update({remembered: st.session_state[key]}),
    )


def _general_settings() -> dict[str, Any]:
    def number(label: str, low: Any, high: Any, **more: Any) -> Any:
        return st.number_input(
            label, low, high, None, placeholder=_AUTOMATIC, **_kept(label), **more
        )

    return {
        "epochs": number("Epochs", 1, 10_000),
        "learning_rate": number("Learning rate", 0.0, 10.0, format="%g"),
        "batch": number("Batch", 2, 10_000, help="Known images in a step."),
        "seed": st.number_input(
            "Seed", 0, 2**31, 0, help="The same seed repeats a run.", **_kept("seed")
        ),
        "flip": st.toggle(
            "Mirror images", True, help="Turn it off for text or digits.", **_kept("flip")
        ),
        "check": st.toggle(
            "Check the result",
            True,
            help="Takes back part of the training if it costs over a point on held-out images.",
            **_kept("check"),
        ),
    }


def _option(recipe: str, name: str, option: Option) -> str:
    default = option.default if isinstance(option.default, tuple) else (option.default,)
    return st.text_input(
        name.replace("_", " ").capitalize(),
        **_kept(f"{recipe}-{name}"),
        placeholder=", ".join(f"{value:g}" for value in default if value is not None) or _AUTOMATIC,
        help=option.help,
    )
