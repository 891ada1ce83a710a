import os
import threading
import time

import pytest

from tickpack.trees.threads import threaded_map


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_item_is_done_once_and_comes_back_in_order(threads):
    calls = []

    def work(item):
        time.sleep(item % 3 / 2000)
        calls.append(item)
        return -item

    assert list(threaded_map(work, range(40), threads)) == [-item for item in range(40)]
    assert sorted(calls) == list(range(40))


def test_an_error_reaches_the_caller_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(threaded_map(lambda item: 1 / (item - 7), range(40), 3))
    assert threading.active_count() <= before


@pytest.mark.skipif(len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="needs two cores of Linux")
def test_a_helper_keeps_off_one_core_and_the_caller_stays_free():
    both_started, allowed = threading.Barrier(2, timeout=30), os.sched_getaffinity(0)

    def cores(item):
        both_started.wait()
        return os.sched_getaffinity(0)

    callers, helpers = threaded_map(cores, range(2), 2)
    assert (callers, len(allowed - helpers)) == (allowed, 1)
