import numpy as np

from ood_engine.storage import records


def test_where_mapped_files_cannot_be_deleted_none_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_MAPS_FILES", False)
    records.save(tmp_path / "a", [np.arange(2_000_000.0)])
    (loaded,) = records.load(tmp_path / "a", list[np.ndarray])
    assert not isinstance(loaded, np.memmap) and loaded[-1] == 1_999_999
