"""Work that other threads do ahead of a loop. Only a fixed number of items wait, so memory stays flat."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar('Item')
Outcome = TypeVar('Outcome')


def mapped_ahead(
    function: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Generator[Outcome, None, None]:
    """``map``, with the next ``ahead`` calls under way in threads. ``items`` is read in the caller's own thread.

    If reading it fails, the outcomes of the items before come first.
    """
    waiting: deque[Future[Outcome]] = deque()
    failure, remaining = None, iter(items)
    with ThreadPoolExecutor(ahead, 'regionlets-read') as threads:
        while True:
            try:
                waiting.append(threads.submit(function, next(remaining)))
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    if failure:
        raise failure


def read_ahead(items: Generator[Item, None, None], ahead: int) -> Generator[Item, None, None]:
    """The same items, none of which may be None, with the generator running in a thread of its own."""
    with closing(items), ThreadPoolExecutor(1, 'regionlets-decode') as thread:
        waiting = deque(thread.submit(next, items, None) for _ in range(ahead))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(thread.submit(next, items, None))
            yield item
