"""`torch.distributed.utils`, through which libraries copy a model between ranks without wrapping it."""

from __future__ import annotations

from collections.abc import Container

from rushlight.distributed._groups import ProcessGroup
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._replicas import copy_from_rank

__all__ = ["_sync_module_states"]


def _sync_module_states(
    module: Module,
    process_group: ProcessGroup,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    copy_from_rank(src, [tensor for name, tensor in named if name not in params_and_buffers_to_ignore], process_group)
