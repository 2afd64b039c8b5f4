"""Studies of colour photos from the catalogue, each with a story and small enough for a CPU."""

from typing import NamedTuple

from ood_engine.data.catalogue import Classes
from ood_engine.workspace.study.demo import DEMO_ID

_IMAGES_A_SECOND = 10  # DINOv2-S on two cores in fp32, rounded down
_DEMO_STORY = (
    "This classifier has only ever seen six kinds of clothes. Shown a boot or a bag, it still "
    "names a garment, often with confidence."
)


class Example(NamedTuple):
    name: str
    story: str
    data_set: str  # its name in the catalogue
    classes: Classes
    per_class: int

    @property
    def seconds(self) -> float:
        """Roughly how long a slow CPU takes to read it, once it is downloaded."""
        known, novel = map(len, self.classes)
        return (2 * known + novel) * self.per_class / _IMAGES_A_SECOND


# By the id of the study.
EXAMPLES = {
    "land": Example(
        "Farmland from orbit",
        "A subsidy office checks farmland on satellite images. Its classifier knows crops, "
        "pasture and forest, and files a new road or factory under one of them.",
        "EuroSAT",
        Classes(
            known=("AnnualCrop", "Forest", "HerbaceousVegetation", "Pasture", "PermanentCrop"),
            novel=("Highway", "Industrial", "Residential"),
        ),
        per_class=50,
    ),
    "flowers": Example(
        "A florist's stock",
        "A florist's app names the flowers on sale from a photo. Customers also send it weeds "
        "and poisonous plants, and it offers them a bouquet.",
        "Flowers-102",
        Classes(
            known=("carnation", "daffodil", "hibiscus", "oxeye daisy", "rose", "sunflower"),
            novel=("common dandelion", "foxglove", "monkshood", "spear thistle"),
        ),
        per_class=30,
    ),
    "pets": Example(
        "Pet breeds",
        "A pet insurer prices by breed, read from a photo. Its classifier knows six breeds, and "
        "gives any other the price of one of them.",
        "Oxford Pets",
        Classes(
            known=("Beagle", "Bengal", "Boxer", "Persian", "Pug", "Samoyed"),
            novel=("Basset Hound", "Saint Bernard", "Shiba Inu", "Sphynx"),
        ),
        per_class=40,
    ),
}


def story_of(study_id: str) -> str:
    """Return the story of the demo or of an example. Other studies have none."""
    if study_id in EXAMPLES:
        return EXAMPLES[study_id].story
    return _DEMO_STORY if study_id == DEMO_ID else ""
