"""What a set of images is for."""

from enum import StrEnum


class Role(StrEnum):
    REFERENCE = "reference"
    CALIBRATION = "calibration"
    KNOWN = "known"
    NOVEL = "novel"
    INCOMING = "incoming"
    OUTLIERS = "outliers"

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]

    @property
    def flagged_as(self) -> str:
        """What a flag means on an image of this role."""
        return {Role.KNOWN: "wrongly flagged", Role.NOVEL: "caught"}.get(self, "flagged")


ONE_CLASS = "reference"  # the class of reference images that come without one
JUDGED_ROLES = (Role.KNOWN, Role.NOVEL, Role.INCOMING)
_DESCRIPTIONS = {
    Role.REFERENCE: "What is known: a folder for each class, or a flat folder for one class.",
    Role.CALIBRATION: "Optional. Known images that the model never saw; they set the threshold.",
    Role.KNOWN: "For evaluation: further images of the known classes.",
    Role.NOVEL: "For evaluation: images that ought to be flagged.",
    Role.INCOMING: "Unlabelled images to be judged.",
    Role.OUTLIERS: "For training only: any images that are not of the known classes.",
}
