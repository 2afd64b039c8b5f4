"""What users must know before they trust a page's figures."""

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.verdicts import Verdicts


def show(verdicts: Verdicts) -> None:
    summary = verdicts.analysis.summary
    for warning in summary["warnings"]:
        st.warning(text.markdown(warning), icon=":material/warning:")
    reused = verdicts.rows[verdicts.judged & ~verdicts.fair]
    why = {
        True: "also in the reference, calibration or training images",
        False: "marked, and learnt from",
    }
    left_out = [(row.set, row.name, why[row.seen]) for row in reused.itertuples()]
    left_out += [
        (name, *entry) for name, skipped in summary["skipped"].items() for entry in skipped
    ]
    if left_out:
        title = f"{text.count(len(left_out), 'file')} left out of the figures"
        if len(reused):
            title += f", {len(reused):,} because the detector was made from them"
        with st.expander(title, icon=":material/info:"):
            st.dataframe(pd.DataFrame(left_out, columns=["Set", "File", "Why"]), hide_index=True)
