"""Reading in threads, a bounded way ahead of the caller."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_MOST_THREADS = {2: 16, 3: 2}  # by dimensions: a full-size volume can take a gigabyte to decode

Item = TypeVar("Item")
Result = TypeVar("Result")


def reading_threads(dimensions: int | None = 2) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_THREADS[dimensions or 2])


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, ahead: int, bundle: int = 1
) -> Iterator[Result]:
    """Results in order. Only `ahead` tasks of `bundle` items wait, so memory stays flat and Ctrl-C is prompt."""
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[list[Result]]] = deque()
    try:
        for start in range(0, len(items), bundle):
            running.append(pool.submit(list, map(work, items[start : start + bundle])))
            if len(running) > ahead:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
