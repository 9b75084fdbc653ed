"""Every op of the `rushlight` namespace and of Tensor, one module per family. Importing a module registers its ops."""

from rushlight._ops import (  # noqa: F401
    allocation,
    arithmetic,
    comparison,
    complex_parts,
    copying,
    data,
    exchange,
    history,
    indexing,
    joining,
    metadata,
    ranges,
    reinterpreting,
    slices,
    sums,
    views,
)
