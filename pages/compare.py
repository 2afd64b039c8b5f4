"""Which model and method is best here, and is the difference real?"""

import streamlit as st

from ood_engine.common import text
from ood_engine.figures.comparison import REAL_BELOW, ranking_chart
from ood_engine.figures.scores import roc_curves
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.comparison import Contender, comparison
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.compare import FindGroups
from pages.common import components, state, waiting
from pages.views.compare import sections

SHOWN, CURVES = 14, 4

st.title("Compare")
study, verdicts = state.study(), state.verdicts()
if not (verdicts.known.any() and verdicts.novel.any()):
    state.stop_with("To compare methods, add a known set and a novel set to evaluate them on.")

analyses = {study.model_id: verdicts.analysis}
for model_id in sections.other_models(study):
    if found := state.watch_verdicts(model_id):
        analyses[model_id] = found.analysis

groups = waiting.require(Job(study.id, FindGroups(verdicts.analysis.id)), "Comparing")
compared = comparison(analyses, groups)
if compared is None:
    state.stop_with("Every evaluation image was used to make one of these detectors. Add others.")
novel_set = next(iter(compared.novel))
if len(compared.novel) > 1:
    options = list(compared.novel)
    novel_set = st.segmented_control(
        "Against", options, format_func=text.markdown, default=novel_set, required=True
    )

ranking = compared.ranking(novel_set, study.false_alarm)
contenders = ranking.contender.tolist()
ranking["model"] = [study.model_names[contender.model] for contender in contenders]
names = (ranking.model + ": " + ranking.method if len(analyses) > 1 else ranking.method).tolist()
in_use = contenders.index(Contender(study.model_id, verdicts.method.name))
level = int((ranking.p >= REAL_BELOW).sum())
rivals = f"{text.count(level, 'other is', 'others are')} not clearly behind" if level else ""
st.header(f"{text.markdown(names[0])} leads; {rivals or 'all others are clearly behind'}.")


def use(stored: Study, row: int) -> None:
    stored.use_model(contenders[row].model)
    stored.method = contenders[row].method
    st.query_params["models"] = list(analyses)  # the model that was in use stays in view


adopt = state.change(use)

left, right = st.columns([3, 2], gap="large")
with left:
    st.caption("Click a row to use that model and method. The one in use is in bold.")
    rows = sorted({*range(min(SHOWN, len(ranking))), in_use})
    shown = ranking.iloc[rows].reset_index(drop=True)
    figure = ranking_chart(shown, [names[row] for row in rows], rows.index(in_use))
    components.chart(figure, "ranking", lambda position: adopt(rows[position]))
with right:
    st.caption("The trade-off (ROC) of the leaders, and of the one in use.")
    drawn = sorted({*range(min(CURVES, len(ranking))), in_use})
    pairs = {names[row]: compared.pair(contenders[row], novel_set) for row in drawn}
    legend = {"orientation": "v", "x": 1, "xanchor": "right", "y": 0.02}  # where no curve runs
    components.chart(roc_curves(pairs, height=430, legend=legend), "roc")

for name, title in verdicts.analysis.fit.on_request.items():
    ask = state.change(lambda stored, name: stored.costly_methods.append(name), name)
    st.button(f"Also compare: {title}", help="It is slow to fit.", on_click=ask)
sections.full_table(compared, ranking, adopt)
sections.softmax_against_energy(verdicts)
sections.disagreements(verdicts, compared, dict(zip(contenders, names, strict=True)))
