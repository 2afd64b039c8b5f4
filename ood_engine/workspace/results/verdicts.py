"""A study's analysis under one method and one false-alarm rate: what every page shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from ood_engine.verdicts import Verdicts
from ood_engine.workspace.results.analysis import Analysis, Method, MethodId

if TYPE_CHECKING:
    from ood_engine.detector import Detector


@dataclass(frozen=True, eq=False)
class StudyVerdicts(Verdicts):
    """`Verdicts` that also know their analysis and method, and so can give their detector."""

    analysis: Analysis = field(kw_only=True)
    method: Method = field(kw_only=True)

    @staticmethod
    @lru_cache(maxsize=2)  # the sidebar and the page share it
    def of(analysis: Analysis, method: Method, asked: float) -> "StudyVerdicts":
        """Return them at the rate `asked`, or else at the lowest that the calibration allows."""
        calibration = method.calibration
        judged = (analysis, method.scores, calibration, calibration.nearest_rate(asked))
        return StudyVerdicts(
            *judged, method.marked, method.baseline, analysis=analysis, method=method
        )

    @staticmethod
    def open(
        method: MethodId, false_alarm: float, names: Mapping[str, str] | None = None
    ) -> "StudyVerdicts":
        analysis = Analysis.open(method.analysis, names, method.trained_by)
        return StudyVerdicts.of(analysis, analysis.methods[method.name], false_alarm)

    @property
    def has_heat_maps(self) -> bool:
        return self.method.has_heat_maps

    def with_method(self, name: str) -> "StudyVerdicts":
        return StudyVerdicts.of(self.analysis, self.analysis.methods[name], self.false_alarm)

    def detector(self) -> "Detector":
        return self.analysis.detector(self.method, self.false_alarm)
