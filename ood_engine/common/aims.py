"""What a detector can be asked to look for."""

from ood_engine.errors import UserError

AIMS = {
    "auto": "Decide from the reference",
    "kinds": "New kinds of things",
    "flaws": "Flaws in known things",
    "both": "Both",
}
METHOD_FOR = {"kinds": "auto", "flaws": "patches", "both": "both"}
PATCH_METHODS = (METHOD_FOR["flaws"], METHOD_FOR["both"])  # these have a heat map of their own


def check_aim(looking_for: str) -> str:
    if looking_for not in AIMS:
        raise UserError(f"Look for one of {', '.join(AIMS)}; got {looking_for!r}.")
    return looking_for
