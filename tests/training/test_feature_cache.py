import os
import threading

import torch

from medlt.training.feature_cache import FeatureCache


def squares(key, computed):
    def compute(rows):
        computed.extend(rows.tolist())
        return rows[:, None].float() ** 2

    return FeatureCache(key, (1,), torch.float32, torch.device("cpu"), str, compute)


def test_a_cache_in_use_outlives_its_week_and_an_unused_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path))
    computed = []
    growing, only_read, unused = (squares(key, computed) for key in "abc")
    for cache in (growing, only_read, unused):
        cache(torch.arange(2))
    for cache in (growing, only_read, unused):
        os.utime(cache.folder, (0, 0))
    computed.clear()
    only_read(torch.arange(2))
    assert growing(torch.arange(4)).flatten().tolist() == [0, 1, 4, 9]
    only_read(torch.arange(2))
    assert computed == [2, 3] and not unused.folder.exists()


def test_only_the_calling_thread_reads_from_the_device(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path))
    readers, to_cpu = set(), torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: readers.add(threading.get_ident()) or to_cpu(tensor))
    squares("a", [])(torch.arange(20))
    assert readers == {threading.get_ident()}
