"""What `torch.distributed.run.run` raises on a signal."""

from rushlight.distributed._torchrun.agent import SignalException

__all__ = ["SignalException"]
