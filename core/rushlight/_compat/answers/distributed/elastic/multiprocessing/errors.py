"""What `torch.distributed.run.run` raises when a rank fails."""

from rushlight.distributed._torchrun.agent import ChildFailedError

__all__ = ["ChildFailedError"]
