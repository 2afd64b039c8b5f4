"""A whole download: a role for each of its folders, and a split of the known images."""

import time
from collections import Counter

import streamlit as st
from PIL import Image

from ood_engine.common import text
from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.data.parts import ROLES
from ood_engine.data.roles import Role
from ood_engine.errors import UserError
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.study import adding
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import ModelFiles
from ood_engine.workspace.tasks.data import HoldOut
from pages.common import staging, state, waiting
from pages.views.data.reading_form import Outline, PartInfo

_ROWS = 12  # on a page
_THUMBNAIL = 40  # pixels
_ROLES_HELP = (
    "**Reference** is learnt from. **Known** and **novel** measure false alarms and the catch. "
    "**Incoming** is judged. **Masks** mark flaws, and are no photos."
)


def show(study: Study, files: Files, found: Outline, turn: str) -> None:
    roles = _ask_roles(found, f"{turn}-{files.path}")
    sizes: Counter[str] = Counter()
    for part in found.parts:
        sizes[roles[part.name]] += part.size
    by_role = adding.by_role(files, roles, has_reference=study.reference is not None)
    wants_split = Role.REFERENCE in by_role and Role.KNOWN not in by_role
    wants_split = wants_split and st.checkbox(
        "Split for me: hold a quarter of the known images out, to measure false alarms",
        value=True,
        help="Images that look alike stay on one side, so that the figure holds for new ones.",
        key=f"split-{turn}",
    )
    counts = (f"{sizes[role]:,} {role}" for role in ROLES if sizes[role] and role != "ignore")
    st.caption(" · ".join(counts))
    job = None
    if wants_split:
        model = ModelFiles.as_of(study.model.spec, state.scanned())
        job = Job(study.id, HoldOut(by_role[Role.REFERENCE].as_of(time.time() - 10), model))
    # The click is kept with what it was for, since the split takes a while.
    asked, request = f"asked-{turn}", (by_role, wants_split)
    if st.button("Split and add" if job else "Add them", key=f"add-all-{turn}", type="primary"):
        st.session_state[asked] = request
        if job and job.status.state in ("failed", "cancelled"):
            runner.retry(job)
    if st.session_state.get(asked) == request and (not job or waiting.watch(job, "Splitting")):
        del st.session_state[asked]
        adding.add_download(study.id, by_role, job.result().names if job else None)
        staging.clear("images")
        st.rerun()


def _ask_roles(found: Outline, key: str) -> dict[str, str]:
    # Kept apart from the widgets, since only one page of them is drawn.
    changed = st.session_state.setdefault(f"roles-{key}", {})
    roles = {part.name: changed.get(part.name, part.role) for part in found.parts}
    st.caption(_ROLES_HELP)
    with st.container(border=True, gap="xsmall", key="parts"):
        rows, pages = st.container(gap="xsmall"), -(-len(roles) // _ROWS)
        page = st.pagination(pages, key=f"page-{key}-{pages}") if pages > 1 else 1
        for part in found.parts[(page - 1) * _ROWS : page * _ROWS]:
            with rows.container(horizontal=True, vertical_alignment="center"):
                role = _row(part, roles[part.name], f"role-{key}-{part.name}")
            if role != roles[part.name]:
                roles[part.name] = changed[part.name] = role
    if found.lists:
        st.caption(text.markdown(f"Read with {text.some(found.lists, 5)}."))
    return roles


def _row(part: PartInfo, role: str, key: str) -> str:
    if thumbnail := _thumbnail(part.example):
        st.image(thumbnail, width=_THUMBNAIL)
    name = text.markdown("Loose files" if part.name == "." else part.name)
    st.markdown(f"{name} &ensp;:small[:gray[{text.count(part.size, 'image')}]]", width="stretch")
    label = f"Role of {name}"
    return st.selectbox(
        label, ROLES, ROLES.index(role), key=key, label_visibility="collapsed", width=150
    )


@st.cache_data(max_entries=200, show_spinner=False, ttl=600)
def _thumbnail(item: Item) -> Image.Image | None:
    try:
        picture = content.picture(item, 2 * _THUMBNAIL, content.white_level([item]))
    except UserError:  # such as a row of features
        return None
    return picture.resize((2 * _THUMBNAIL, 2 * _THUMBNAIL))
