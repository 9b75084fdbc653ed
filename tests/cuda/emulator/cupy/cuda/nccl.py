"""Over MPI, and only among all of a job's ranks. What might deadlock in NCCL fails an assertion here."""

import functools
import os

from . import _machine

NCCL_SUM, NCCL_UINT8, NCCL_INT32, NCCL_INT64, NCCL_FLOAT32, NCCL_FLOAT64 = 0, 1, 2, 4, 7, 8
_DTYPES = {NCCL_UINT8: "u1", NCCL_INT32: "i4", NCCL_INT64: "i8", NCCL_FLOAT32: "f4", NCCL_FLOAT64: "f8"}

available = True

_latest = {}
"""For each device, the end of its latest collective."""


@functools.cache
def _world():
    from mpi4py import MPI

    return MPI.COMM_WORLD.Dup()


def get_unique_id():
    return os.urandom(64) + bytes(64)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._comm, self._ranks, self._identity = MPI.COMM_WORLD.Split(0, rank), ndev, commId
        self._all = _world()
        assert len(commId) == 128
        assert self._comm.allgather(commId) == [commId] * ndev

    def _enqueue(self, stream, datatype, source, sent, target, received, collective):
        x, y = (
            _machine.device_view(at, _DTYPES[datatype], (count,)) for at, count in ((source, sent), (target, received))
        )
        queue = _machine.queue(stream)
        if (latest := _latest.get(queue.device)) and latest.queue is not queue:
            assert latest.queue.finished >= latest.position, "two communicators may run at once"

        def run():
            assert len(set(self._all.allgather(self._identity))) == 1, "the ranks' communicators differ in order"
            collective(x.copy(), y)

        queue.add(run)
        _latest[queue.device] = queue.mark()
        _machine.counts.collectives += 1

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        self._enqueue(stream, datatype, sendbuf, count, recvbuf, count, self._comm.Allreduce)

    def reduce(self, sendbuf, recvbuf, count, datatype, op, root, stream):
        self._enqueue(stream, datatype, sendbuf, count, recvbuf, count, lambda x, y: self._comm.Reduce(x, y, root=root))

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        sent = recvcount * self._ranks
        self._enqueue(stream, datatype, sendbuf, sent, recvbuf, recvcount, self._comm.Reduce_scatter_block)

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        self._enqueue(stream, datatype, sendbuf, count, recvbuf, count * self._ranks, self._comm.Allgather)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        def collective(x, y):
            self._comm.Bcast(x, root)
            y[:] = x

        self._enqueue(stream, datatype, sendbuff, count, recvbuff, count, collective)

    def abort(self):
        self._comm.Free()
