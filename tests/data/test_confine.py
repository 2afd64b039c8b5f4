import io

import numpy as np
import pytest

from ood_engine import UserError
from ood_engine.data import confine, content
from ood_engine.data.items import Item
from ood_engine.data.sources import open_images
from ood_engine.models.spec import load_model
from ood_engine.serving.access import model_source, server_path
from ood_engine.workspace.study import store
from ood_engine.workspace.study.uploads import Upload, store_images
from tests.data.test_parquet import write_shard
from tests.inputs import flat, greys, write_tree, write_zip


@pytest.fixture
def private(tmp_path):
    folder = write_tree(tmp_path / "root-private", {"9.png": flat(9)})
    write_zip(folder / "a.zip", {"9.png": flat(9)})
    np.savez(folder / "a.npz", images=np.zeros((1, 8, 8)))
    return folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("OOD_LENS_ROOT", str(tmp_path / "root"))
    return write_tree(tmp_path / "root", {"cats/1.png": flat(1)})


def uploaded_list(*paths):
    rows = "\n".join(["path", *map(str, paths)]).encode()
    return store_images(store.create("A"), [Upload("list.csv", io.BytesIO(rows))])[0]


def test_typed_paths_stay_inside_the_root(root, private):
    assert server_path(" 'cats' ") == server_path(str(root / "cats")) == root / "cats"
    (root / "link").symlink_to(private)
    for typed in (str(private), "../root-private", "link", "link/9.png", "~", "../nothing"):
        with pytest.raises(UserError, match="Only files and folders inside"):
            server_path(typed)


def test_links_that_leave_the_root_are_skipped(root, private):
    (root / "cats/folder").symlink_to(private)
    (root / "cats/file.png").symlink_to(private / "9.png")
    (root / "same").symlink_to(root / "cats")
    images = open_images(root / "same")
    assert greys(images) == {1: None}
    assert [reason for _, reason in images.skipped] == [confine.OUTSIDE] * 2


def test_a_file_swapped_for_a_link_after_listing_is_refused(root, private):
    (item,) = open_images(root).items
    (root / "cats/1.png").unlink()
    (root / "cats/1.png").symlink_to(private / "9.png")
    with pytest.raises(UserError, match="outside"):
        content.load(item)


@pytest.mark.parametrize(
    ("kind", "name"), [("file", "9.png"), ("zip", "a.zip"), ("array", "a.npz")]
)
def test_older_studies_are_confined_too(root, private, kind, name):
    with pytest.raises(UserError, match="outside"):
        open_images(private / name)
    with pytest.raises(UserError, match="outside"):
        content.load(Item("picked", None, kind, str(private / name), "0"))
    assert len(open_images("demo:known.npz")) > 0


def test_lists_reach_nothing_outside_the_root(root, private):
    outside = [str(private / "9.png"), "../root-private/9.png"]
    (root / "list.csv").write_text("\n".join(["path", "cats/1.png", *outside]))
    for file in (root / "list.csv", uploaded_list("cats/1.png", *outside)):
        images = open_images(file)
        assert greys(images) == {1: None}
        assert images.skipped == [(name, confine.OUTSIDE) for name in outside]
    for name in ("9.png", "nothing.png"):  # the answer does not tell which files exist
        with pytest.raises(UserError, match="are not inside"):
            open_images(uploaded_list(private / name))
    shard = write_shard(root / "a.parquet", [{"path": outside[0]}], [0])
    with pytest.raises(UserError, match="outside"):
        greys(open_images(shard))


def test_a_shared_app_without_a_root_takes_no_paths(private, monkeypatch):
    file = uploaded_list(private / "9.png")
    shard = write_shard(file.with_name("a.parquet"), [{"path": str(private / "9.png")}], [0])
    assert greys(open_images(file)) == {9: None}
    monkeypatch.setenv("OOD_LENS_TOKEN", "secret")
    monkeypatch.chdir(private)
    attempts = [(open_images, file), (open_images, shard), (server_path, str(private))]
    for reader, argument in [*attempts, (model_source, "a.zip"), (model_source, "demo:plain")]:
        with pytest.raises(UserError, match="only if started with --root"):
            reader(argument)


def test_typed_model_names_that_are_paths(root, shapes):
    for name in ("resnet18", "torchvision/vgg16", "vit_tiny_patch16_224.augreg_in21k"):
        assert model_source(name) == name
    (root / "w.pt").touch()
    assert model_source("./w.pt") == str(root / "w.pt")
    with pytest.raises(UserError, match="inside"):
        model_source(str(shapes / "tiny.model"))
    with pytest.raises(UserError, match="outside"):
        load_model(shapes / "tiny.model", open_images(root))
