"""Label Studio's formats: https://labelstud.io/guide/tasks and https://labelstud.io/guide/export."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from ood_engine.data import content
from ood_engine.data.deep import Levels
from ood_engine.data.items import Item
from ood_engine.errors import UserError

NOTE = """In Label Studio, create a project. Under Labeling Setup choose Custom template, and paste
config.xml. Under Data Import, upload tasks.json, which holds the pictures.
When they are labelled, export as JSON, JSON-MIN or CSV, and upload that file on the Timeline page,
under "Bring labels back".
"""
_CONTROL = "label"  # also the name of the column in flat exports
_SIDE = 768


def config(choices: Sequence[str]) -> str:
    """Return the labelling interface: a picture, and one of `choices`."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    control = ElementTree.SubElement(
        view, "Choices", name=_CONTROL, toName="image", choice="single"
    )
    for choice in dict.fromkeys(choices):
        ElementTree.SubElement(control, "Choice", value=choice)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode")


def tasks(
    items: Sequence[Item], about: Sequence[Mapping[Any, Any]], white: Levels | None
) -> list[dict[str, Any]]:
    """Return a task for each picture that can be read, with the fields of `about` as its data.

    Pictures travel inside, so that no storage has to be set up. There are no predictions, since
    Label Studio would tick them, and the model is least to be trusted on these images.
    """
    found = []
    for item, fields in zip(items, about, strict=True):
        with contextlib.suppress(UserError):
            picture = content.picture(item, _SIDE, white)
            picture.thumbnail((_SIDE, _SIDE))
            found.append({"data": {"image": content.data_url(picture), **fields}})
    if items and not found:
        raise UserError("None of these images has a picture that can be read.")
    return found


def flatten(task: dict[str, Any]) -> dict[str, Any]:
    """Return an exported task's data, with the choice of its latest annotation as `label`."""
    if not isinstance(task.get("data"), dict):
        return task  # JSON-MIN is flat already
    done = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    done.sort(key=lambda each: each.get("updated_at") or "")
    chosen = [
        choice
        for annotation in done
        for result in annotation.get("result") or []
        for choice in result.get("value", {}).get("choices", [])[:1]
    ]
    return task["data"] | {_CONTROL: chosen[-1] if chosen else None}
