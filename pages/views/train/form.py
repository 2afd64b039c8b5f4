"""The choices for a training run."""

from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.common.options import Option
from ood_engine.data.roles import Role
from ood_engine.errors import UserError
from ood_engine.training.recipes import RECIPES
from ood_engine.training.settings import DEPTHS, Settings, parse_option
from ood_engine.workspace.study.study import Study
from pages.common import state

_AUTOMATIC = "automatic"
_DEPTH_TITLES = {"head": "Head only", "blocks": "Last blocks", "full": "Whole network"}


def draw(study: Study, is_busy: bool) -> tuple[str, dict[str, Any]] | None:
    """Return a model's id and the fields of `Settings`, in the run in which the user starts."""
    base_key = state.key(f"train-base-{study.model_id}")
    if from_lab := st.session_state.pop(state.key("lab-choice"), None):
        st.session_state[base_key], strengths = from_lab
        st.session_state["train-recipe"] = "doe"
        st.session_state["train-doe-strengths"] = ", ".join(f"{s:g}" for s in strengths)
    first, left, right = st.columns([2, 3, 3])
    names = study.model_names
    chosen_first = sorted(names, key=lambda model_id: model_id != study.model_id)
    base = first.selectbox("Start from", chosen_first, format_func=names.__getitem__, key=base_key)
    name = left.selectbox(
        "Recipe", list(RECIPES), format_func=lambda n: RECIPES[n].title, key="train-recipe"
    )
    recipe = RECIPES[name]
    left.caption(recipe.summary + (f" ({recipe.paper})" if recipe.paper else ""))
    depth = right.radio(
        "How much trains", list(DEPTHS), format_func=_DEPTH_TITLES.__getitem__, horizontal=True
    )
    right.caption(DEPTHS[depth])

    with st.expander("Settings: left empty, they follow the model", expanded=bool(from_lab)):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            chosen: dict[str, Any] = {
                "epochs": st.number_input("Epochs", 1, 10_000, None, placeholder=_AUTOMATIC),
                "learning_rate": st.number_input(
                    "Learning rate", 0.0, 10.0, None, format="%g", placeholder=_AUTOMATIC
                ),
                "batch": st.number_input(
                    "Batch", 2, 10_000, None, placeholder=_AUTOMATIC, help="Known images in a step."
                ),
                "seed": st.number_input("Seed", 0, 2**31, 0, help="The same seed repeats a run."),
                "flip": st.toggle("Mirror images", True, help="Turn it off for text or digits."),
            }
        with st.container(horizontal=True):
            typed = {key: _option(name, key, option) for key, option in recipe.options.items()}

    if recipe.needs_outliers and not study.with_role(Role.OUTLIERS):
        st.caption(
            "This study has no outliers, so they will be generated from the reference. Real ones, "
            "added on Data and model, teach more."
        )
    label = f"Train a copy of {text.markdown(names[base])}"
    if not st.button(label, type="primary", icon=":material/play_arrow:", disabled=is_busy):
        return None
    try:
        options = {key: parse_option(key, value) for key, value in typed.items() if value.strip()}
        chosen |= {"recipe": name, "depth": depth, "options": options}
        Settings(**chosen)
    except UserError as error:
        st.error(text.markdown(error), icon=":material/error:")
        return None
    return base, chosen


def _option(recipe: str, name: str, option: Option) -> str:
    default = option.default if isinstance(option.default, tuple) else (option.default,)
    return st.text_input(
        name.replace("_", " ").capitalize(),
        key=f"train-{recipe}-{name}",
        placeholder=", ".join(f"{value:g}" for value in default if value is not None) or _AUTOMATIC,
        help=option.help,
    )
