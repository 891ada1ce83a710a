"""Fitting on a real Dask scheduler with two worker processes, on loopback."""

import joblib
import numpy as np

from tickpack.trees import ExtraTreesClassifier


def test_the_command_writes_the_same_file_on_a_cluster(cluster, tickpack, tmp_path):
    client, _ = cluster
    np.savetxt(
        tmp_path / "t.csv", np.random.default_rng(0).random((200, 3)), delimiter=",", header="a,b,y", comments=""
    )
    fit = "trees", "fit", "t.csv", "--target", "y", "--json", "-o"
    tickpack(*fit, "local")
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    tickpack(*fit, "remote", "--cluster", client.scheduler.address)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_the_forest_is_the_same_when_a_worker_dies(cluster):
    _, workers = cluster
    random = np.random.default_rng(0)
    X, y = random.random((8000, 10)), random.integers(3, size=8000)
    model, progress = ExtraTreesClassifier(64, bootstrap=True, random_state=0), []

    def kill_a_worker(done, total):
        progress.append(done)
        workers[0].kill()

    with joblib.parallel_config(backend="dask"):
        remote = model.fit_with_progress(X, y, kill_a_worker).forest_
    assert progress[0] < 64
    local = model.fit(X, y).forest_
    np.testing.assert_array_equal(remote.nodes, local.nodes)
    np.testing.assert_array_equal(remote.mean(X), local.mean(X))
