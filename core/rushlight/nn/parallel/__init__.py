"""Data parallelism: each process trains a replica of one model on its own part of the batch."""

from rushlight._base.exports import lazy_members as _lazy_members
from rushlight.nn.parallel.data_parallel import DataParallel, data_parallel
from rushlight.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]

__getattr__ = _lazy_members(__name__, "gather parallel_apply replicate scatter")
