"""Cross-entropy alone."""

from ood_engine.training.recipes.base import Batch, Recipe, Terms, classification


class Plain(Recipe):
    name = "plain"
    title = "Plain cross-entropy"
    short = "Tuned"
    paper = ""
    summary = "Learns the classes and nothing else: the yardstick for the other recipes."
    method = None
    needs_outliers = False

    def terms(self, batch: Batch) -> Terms:
        return classification(self.learner(batch.known).logits, batch)
