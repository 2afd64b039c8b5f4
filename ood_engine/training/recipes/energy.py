"""Energy-bounded learning: CE + weight x (mean_in [E - m_in]+^2 + mean_out [m_out - E]+^2)."""

from torch import Tensor

from ood_engine.common.options import Option
from ood_engine.models.uncertainty import energy
from ood_engine.training.losses import energy_bounds
from ood_engine.training.recipes.base import Batch, Recipe, Terms, classification


class EnergyBounded(Recipe):
    name = "energy"
    title = "Energy-bounded"
    short = "Energy"
    paper = "Liu et al., NeurIPS 2020"
    summary = "Pushes the evidence up for known images and down for outliers, leaving a gap."
    method = "energy"
    options = {
        "weight": Option(None, "Of the two margins' terms.", 0, 100),
        "margin_in": Option(None, "Known images' energy should lie below this.", -1e4, 1e4),
        "margin_out": Option(None, "Outliers' energy should lie above this.", -1e4, 1e4),
    }

    def follow(self, logits: Tensor) -> dict[str, float]:
        """The paper's 0.1, -23 and -5 for a network whose energies and logits' lead are near 11."""
        usual = float(energy(logits).mean())
        lead = max(float((logits.amax(dim=1) - logits.mean(dim=1)).mean()), 4.0)
        return {
            "weight": 0.1 * min(1.0, (11 / lead) ** 2),
            "margin_in": usual - 1.1 * lead,
            "margin_out": usual + 0.55 * lead,
        }

    def terms(self, batch: Batch) -> Terms:
        known, outliers = self.logits(batch.known, batch.outliers)
        weight, margin_in, margin_out = (self.settings[name] for name in self.options)
        above, below = energy_bounds(known, outliers, margin_in, margin_out)
        return classification(known, batch) | {"known": weight * above, "outliers": weight * below}
