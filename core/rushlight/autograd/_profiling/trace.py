"""Events in the object form of the Trace Event Format, which Perfetto and chrome://tracing read."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rushlight.autograd._profiling.events import FunctionEvent


def write_trace(path: str | os.PathLike[str], events: Iterable[FunctionEvent], metadata: Mapping[str, Any]) -> None:
    """Write JSON, which is compressed if the name ends in `.gz`."""
    trace = {**metadata, "displayTimeUnit": "ms", "traceEvents": list(map(_complete_event, events))}
    data = json.dumps(trace, allow_nan=False, default=str).encode()
    Path(path).write_bytes(gzip.compress(data) if Path(path).suffix == ".gz" else data)


def _complete_event(event: FunctionEvent) -> dict[str, Any]:
    details = {
        "Route": event.activity_type == "kernel" and event.route,
        "Device": event.device,
        "Device time (us)": event.device_time_total,
        "Input Dims": event.input_shapes,
        "Input type": event.input_dtypes,
        "Concrete Inputs": event.concrete_inputs,
        "CPU bytes": event.cpu_memory_usage,
        "Device bytes": event.device_memory_usage,
        "FLOPs": event.flops,
        "Call stack": event.stack,
    }
    return {
        "ph": "X",
        "cat": event.activity_type,
        "name": event.trace_name,
        "pid": os.getpid(),
        "tid": event.thread,
        "ts": event.time_range.start,  # the format counts microseconds too
        "dur": round(event.cpu_time_total, 3),
        "args": {name: value for name, value in details.items() if value},
    }
