"""The ways in which ranks fail each other."""

from __future__ import annotations

__all__ = ["DistBackendError", "DistError", "DistNetworkError", "DistStoreError"]


class DistError(RuntimeError):
    """The base of the errors of `distributed`."""


class DistBackendError(DistError):
    """An exchange failed, timed out, or needs a rank that has exited."""


class DistNetworkError(DistError):
    """A store's server cannot be started or reached."""


class DistStoreError(DistError):
    """A key was not set in time, or the ranks did not all come to their meeting."""
