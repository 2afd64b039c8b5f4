"""Why was this image flagged?"""

import numpy as np
import streamlit as st

from ood_engine import text
from ood_engine.figures.scores import histogram
from ood_engine.workspace.verdicts import rarity
from pages.common import components, dropped, state

st.title("Inspect")
verdicts = state.verdicts()
row = verdicts.analysis.row_of(st.query_params.get("image", ""))
if row is None:
    if not verdicts.judged.any():
        state.stop_with("There is nothing to inspect yet. Add images to be judged.")
    row = int(verdicts.most_unusual_first(verdicts.judged)[0])
image = verdicts.rows.iloc[row]

picture, words = st.columns([1, 2], gap="large")
picture.html(f'<img src="/lens/picture/{verdicts.analysis.id}/{row}?size=large" width="100%">')
with words:
    st.text(image["name"])
    if not np.isnan(verdicts.scores[row]):
        dropped.badge(verdicts.flagged[row])
        st.write(rarity(verdicts.p_values[row]))
        figure = histogram(verdicts.set_scores, verdicts.threshold, marker=verdicts.scores[row])
        components.chart(figure, key="where")
    st.caption(f"The classifier says {text.markdown(image.prediction)}.")
