"""Values that arrive later, and the work that waits for them."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")
S = TypeVar("S")


class Future(Generic[T]):
    """A value or an exception that any thread may set, once. Callbacks run in that thread."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        self._future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether it has been set."""
        return self._future.done()

    def wait(self) -> T:
        """The value, once there is one."""
        return self._future.result()

    def value(self) -> T:
        """The value, which must be there."""
        if not self.done():
            raise RuntimeError("value() needs a Future that is completed. Call wait().")
        return self.wait()

    def set_result(self, result: T) -> None:
        """Complete it with a value."""
        self._complete(self._future.set_result, result)

    def set_exception(self, result: BaseException) -> None:
        """Complete it with an exception, which `wait` and `value` then raise."""
        self._complete(self._future.set_exception, result)

    def _complete(self, setter: Callable[[Any], None], result: object) -> None:
        if self.done():
            raise RuntimeError("Attempting to mark a completed Future as complete again.")
        setter(result)

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Call a function on it once it is completed."""
        self._future.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[T]], S]) -> Future[S]:
        """A future for what a function makes of this one, once that is completed."""
        following: Future[S] = Future()

        def follow(_: object) -> None:
            try:
                following.set_result(callback(self))
            except Exception as error:
                failure = RuntimeError(f"Got the following error when running the callback: {error!r}")
                failure.__cause__ = error
                following.set_exception(failure)

        self.add_done_callback(follow)
        return following


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future for the futures themselves, which is completed when they all are, or when one fails."""
    collected: Future[list[Future[Any]]] = Future()
    waiting, lock = threading.Semaphore(max(len(futures) - 1, 0)), threading.RLock()

    def arrive(future: Future[Any]) -> None:
        with lock:
            if collected.done():
                return
            if error := future._future.exception():
                collected.set_exception(error)
            elif not waiting.acquire(blocking=False):
                collected.set_result(list(futures))

    for each in futures:
        each.add_done_callback(arrive)
    if not futures:
        collected.set_result([])
    return collected


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """The values of the futures, once they all have one."""
    return [each.wait() for each in collect_all(futures).wait()]
