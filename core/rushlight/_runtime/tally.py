"""`rushlight run --profile`: sums a whole program's kernels and transfers by name."""

from __future__ import annotations

import threading

from rushlight._base.tables import SECONDS, quantity, tabulate
from rushlight._dispatch.interpreters import in_new_threads
from rushlight._dispatch.timing import Stopwatch, Work


class Tally(Stopwatch):
    """Watches every thread from now on. It keeps one row for each kind of work, however long the program runs."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str, bool, bool], tuple[int, int]] = {}
        """By name, device, route, whether it is a kernel and whether in the main thread: calls and nanoseconds."""
        self._lock, self._main = threading.Lock(), threading.main_thread().ident
        self.start()
        in_new_threads.append(self)

    def record(self, work: Work) -> None:
        key = work.name, str(work.device), work.route, work.call is not None, threading.get_ident() == self._main
        with self._lock:
            calls, time = self._rows.get(key, (0, 0))
            self._rows[key] = calls + 1, time + work.end - work.start

    def report(self, elapsed: int) -> str:
        """Where so many nanoseconds went. The rows of the main thread add up to them."""

        def figures(time: int) -> list[str]:
            return [quantity(time * 1e-9, SECONDS), f"{time / elapsed:.1%}"]

        rows, cells, rest = sorted(self._rows.copy().items(), key=lambda row: -row[1][1]), [], elapsed
        for in_main in (True, False):
            for is_kernel, title in ((True, "Kernels"), (False, "Transfers")):
                if found := [(*key[:3], *sums) for key, sums in rows if key[3:] == (is_kernel, in_main)]:
                    calls, time = sum(row[3] for row in found), sum(row[4] for row in found)
                    cells.append(
                        [title if in_main else f"{title} in other threads", "", "", str(calls), *figures(time)]
                    )
                    cells += [
                        [f"  {name}", device, "" if route == "native" else route, str(calls), *figures(time)]
                        for name, device, route, calls, time in found
                    ]
                    rest -= time if in_main else 0
            if in_main:
                cells.append(["Python and waiting", "", "", "", *figures(rest)])
        table = tabulate(("Name", "Device", "Route", "Calls", "Time", "Share"), cells, range(3))
        return f"\nrushlight profile: {figures(elapsed)[0]} in all\n{table}\n"
