import pandas as pd
import psutil

from ood_engine.data.sources import open_images
from ood_engine.serving.ray_cluster import score_on_ray
from ood_engine.storage.tables import write_table


def test_every_input_gets_one_row_though_a_worker_is_killed(detector, shapes, tmp_path):
    detector.save(tmp_path / "saved")
    (tmp_path / "empty.png").touch()
    # Enough that most of the work still lies ahead when the first rows arrive.
    images = open_images([shapes / "known", tmp_path / "empty.png", shapes / "novel"] * 60)
    killed, seen = [], set()

    def kill_once(stage, done, total):
        processes = psutil.Process().children(recursive=True)
        workers = [p for p in processes if p.status() != "zombie" and "_Judge" in str(p.cmdline())]
        seen.update(worker.pid for worker in workers)
        if not killed:
            workers[0].kill()
            killed.append(workers[0].pid)

    rows = score_on_ray(tmp_path / "saved", images.items, "local", kill_once)
    write_table(rows, tmp_path / "rows.parquet")

    assert seen - set(killed), "another worker must have finished the job"
    found, expected = pd.read_parquet(tmp_path / "rows.parquet"), detector.score(images)
    pd.testing.assert_frame_equal(found, expected, rtol=0.02, atol=0.02)
