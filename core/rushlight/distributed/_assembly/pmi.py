"""Stands in for `mpiexec` towards one process's MPICH, by speaking version 1 of the Process Management Interface.

A request is a line of `name=value` words, and so is its answer. MPICH uses them to learn which ranks share a machine,
and to exchange their addresses: it puts keys, waits at a barrier, and gets the others' keys.
"""

from __future__ import annotations

import itertools
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.distributed._errors import DistBackendError
from rushlight.distributed._sockets import unshared

_LIMITS = "kvsname_max=256 keylen_max=64 vallen_max=1024"


class ProcessManager:
    """Answers, from a thread of its own, the library that is initialised under `variables`."""

    def __init__(self, name: str, rank: int, machines: Sequence[int], gather: Callable[[Any], list[Any]]) -> None:
        """`machines` numbers each rank's machine. MPICH names its shared memory after `name`, so that must be new."""
        self._name, self._size = name, len(machines)
        self._values = {"PMI_process_mapping": process_mapping(machines)}
        self._unshared_values: dict[str, str] = {}
        self.gather: Callable[[Any], list[Any]] | None = gather
        """Serves the barriers, of which there are none once the library is initialised."""
        self.error: Exception | None = None
        """Why it has stopped answering. The library then waits for ever, where a refusal would have it abort."""
        self._own_end, self._other_end = map(unshared, socket.socketpair())
        self.variables = {"PMI_FD": str(self._other_end.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": str(self._size)}
        threading.Thread(target=self._serve, name="process manager", daemon=True).start()

    def _serve(self) -> None:
        try:
            for line in self._own_end.makefile():
                request = dict(word.partition("=")[::2] for word in line.split())
                self._own_end.sendall(f"cmd={self._answer(request)}\n".encode())
        except Exception as error:  # for the thread that waits for the library
            self.error = error
            threading.Event().wait()  # which keeps the sockets open

    def _answer(self, request: dict[str, str]) -> str:
        match request.get("cmd"):
            case "init":
                return "response_to_init rc=0 pmi_version=1 pmi_subversion=1"
            case "get_maxes":
                return f"maxes rc=0 {_LIMITS}"
            case "get_appnum":
                return "appnum rc=0 appnum=0"
            case "get_universe_size":
                return f"universe_size rc=0 size={self._size}"
            case "get_my_kvsname":
                return f"my_kvsname rc=0 kvsname={self._name}"
            case "put":
                self._values[request["key"]] = self._unshared_values[request["key"]] = request["value"]
                return "put_result rc=0"
            case "barrier_in" if self.gather:
                for values in self.gather(self._unshared_values):
                    self._values |= values
                self._unshared_values = {}
                return "barrier_out rc=0"
            case "get":
                value = self._values.get(request["key"])
                return "get_result rc=1 msg=no_such_key" if value is None else f"get_result rc=0 value={value}"
        raise DistBackendError(f"MPI has failed, or asks more of a launcher than rushlight offers: {request}")


def process_mapping(machines: Sequence[int]) -> str:
    """The machine of each rank, as triples: a first machine, how many follow on from it, and the ranks on each."""
    blocks: list[list[int]] = []
    for machine, run in itertools.groupby(machines):
        ranks = len(list(run))
        if blocks and blocks[-1][0] + blocks[-1][1] == machine and blocks[-1][2] == ranks:
            blocks[-1][1] += 1
        else:
            blocks.append([machine, 1, ranks])
    return f"(vector,{','.join(f'({first},{count},{ranks})' for first, count, ranks in blocks)})"
