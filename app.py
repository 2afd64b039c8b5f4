"""The OOD Lens app: navigation and the sidebar. Run it with `ood-lens`."""

import traceback

import streamlit as st
from starlette.middleware import Middleware

from ood_engine.common import text
from ood_engine.errors import UserError, one_line
from ood_engine.serving.guard import Guard
from ood_engine.storage.files import ASSETS
from ood_engine.workspace.routes import app_routes
from pages.common import sidebar, state, warm_up

# By what people do: the script in pages/, the title and the icon.
PAGES = {
    "": [("overview", "Overview", "home")],
    "Set up": [("data", "Data and model", "folder_open")],
    "Explore": [
        ("detect", "Detect", "tune"),
        ("timeline", "Timeline", "timeline"),
        ("inspect_image", "Inspect", "image_search"),
        ("map", "Map", "scatter_plot"),
        ("compare", "Compare", "leaderboard"),
    ],
    "Improve": [
        ("train", "Train", "model_training"),
        ("doe_lab", "DOE lab", "science"),
        ("robustness", "Robustness", "rainy"),
        ("few_labels", "Few labels", "label"),
    ],
    "Ship": [("share", "Share", "ios_share")],
}


def main() -> None:
    st.set_page_config(page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large", icon_image=str(ASSETS / "icon.svg"))
    styles = (file.read_text("utf-8") for file in sorted(ASSETS.glob("components/*.css")))
    st.html(f"<style>{''.join(styles)}</style>")
    groups = {group: [_page(*entry) for entry in entries] for group, entries in PAGES.items()}
    page = st.navigation(groups, expanded=True)
    state.begin_run()
    sidebar.draw()
    page.run()
    warm_up.start()


def _page(script: str, title: str, icon: str) -> st.Page:
    address = title.split()[0].lower()
    return st.Page(f"pages/{script}.py", title=title, icon=f":material/{icon}:", url_path=address)


def show_error(error: Exception) -> bool:
    message = one_line(error)
    if not isinstance(error, UserError | OSError):
        traceback.print_exception(error)
        message = f"Something went wrong: {message}. The server's log has the details."
    st.error(text.for_app(message), icon=":material/error:")
    return True


app = st.App(main, routes=app_routes(), middleware=[Middleware(Guard)], on_script_error=show_error)
