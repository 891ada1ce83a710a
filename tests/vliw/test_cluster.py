"""Tuning and exploring on a real Dask scheduler with two worker processes, on loopback."""

import json

import joblib

from tickpack.vliw import gallery
from tickpack.vliw.records import load_record
from tickpack.vliw.tune import tune


def test_the_commands_give_the_same_result_on_a_cluster(cluster, tickpack):
    client, _ = cluster
    for command in (["explore", "--sweep", "lanes=2,4"], ["tune", "--trials", 3]):
        arguments = "vliw", *command, "fir", "length=64", "taps=4", "--json"
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        remote = json.loads(tickpack(*arguments, "--cluster", client.scheduler.address).stdout)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
        assert remote == json.loads(tickpack(*arguments, "--jobs", 1).stdout)


def test_tuning_finds_the_same_record_when_a_worker_dies(cluster, tmp_path, monkeypatch):
    _, workers = cluster
    kernel, shape = gallery.kernels()["binary-search"], {"entries": 31, "batch": 32}

    def kill_a_worker(outcome):
        if outcome.trials == 2:
            workers[0].kill()

    monkeypatch.setenv("TICKPACK_RECORDS", str(tmp_path / "remote"))
    with joblib.parallel_config(backend="dask"):
        remote = tune(kernel, shape, trials=12, report=kill_a_worker)
    monkeypatch.setenv("TICKPACK_RECORDS", str(tmp_path / "local"))
    local = tune(kernel, shape, trials=12, jobs=1)
    assert remote.tried == local.tried
    assert remote.trials == 12
    assert load_record(remote.record) == load_record(local.record)
