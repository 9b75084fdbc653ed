"""What all distributions have in common: shapes, validation and expansion."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import rushlight as torch
from rushlight import Size, Tensor
from rushlight._dispatch.transfer import extremes, require_all
from rushlight.distributions import constraints
from rushlight.distributions.utils import lazy_property

__all__ = ["Distribution"]

_PACKAGES = "rushlight.distributions.", "torch.distributions."  # the second under `rushlight run`


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    With `validate_args`, as by default, parameters and the values whose probability is asked for are checked.

    Subclasses elsewhere skip a constructor with `super(Normal, self).__init__(batch_shape)`, so the private bases that
    families share define none.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__
    # What `expand` carries over: tensors and distributions that start with the batch's dimensions, and the rest.
    _per_batch: tuple[str, ...] = ()
    _for_all: tuple[str, ...] = ()

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set whether distributions validate unless they are told otherwise."""
        if value not in (True, False):
            raise ValueError(f"expected True or False, but got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one outcome."""
        return self._event_shape

    if TYPE_CHECKING:  # a subclass may define either as an attribute or as a property
        arg_constraints: Any
        support: Any
    else:

        @property
        def arg_constraints(self):
            """The constraint on each parameter, by name."""
            raise NotImplementedError

        @property
        def support(self):
            """The constraint that outcomes satisfy."""
            raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        """The expected outcome."""
        raise NotImplementedError

    @property
    def mode(self) -> Tensor:
        """The likeliest outcome."""
        raise NotImplementedError(f"{type(self).__name__} does not implement mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element of an outcome."""
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples, without history."""
        with torch.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples through which gradients reach the parameters."""
        raise NotImplementedError

    def sample_n(self, n: int) -> Tensor:
        """A deprecated spelling of `sample((n,))`."""
        warnings.warn("`sample_n(n)` is deprecated: use `sample((n,))`", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass of outcomes."""
        raise NotImplementedError

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of an outcome that is no greater."""
        raise NotImplementedError

    def icdf(self, value: Tensor) -> Tensor:
        """The quantiles at some probabilities."""
        raise NotImplementedError

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All outcomes along a new first dimension; with `expand`, repeated over the batch."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distributions over a larger batch, whose parameters are views."""
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(_PACKAGES))
        if ours is Distribution:
            raise NotImplementedError(f"{type(self).__name__} does not implement expand")
        new, shape, validates = self._get_checked_instance(ours, _instance), Size(batch_shape), self._validate_args
        for name in filter(self._holds, self._per_batch):
            member = getattr(self, name)
            sizes = member.batch_shape if isinstance(member, Distribution) else member.shape
            setattr(new, name, member.expand(shape + sizes[len(self._batch_shape) :]))
        for name in self._for_all:
            setattr(new, name, getattr(self, name))
        Distribution.__init__(new, shape, self._event_shape, False)
        new._validate_args = validates
        return new

    def _holds(self, name: str) -> bool:
        """Whether an attribute is anything but a lazy property that has yet to be computed."""
        return name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)

    def _get_checked_instance(self, cls: Any, _instance: Self | None = None) -> Self:
        if _instance is None and type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ other than {cls.__name__}'s, so it needs an expand() of its own"
            )
        return object.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _enumerated(self, outcomes: Tensor, expand: bool) -> Tensor:
        spread = outcomes.view(len(outcomes), *[1] * len(self._batch_shape), *self._event_shape)
        return spread.expand(self._extended_shape([len(outcomes)])) if expand else spread

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(
                f"{type(self)} does not define `{name}`; define it, or pass validate_args=False", stacklevel=4
            )
            return None

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            if self._holds(name) and not constraints.is_dependent(constraint):
                self._validate_parameter(name, constraint, getattr(self, name))

    def _validate_parameter(self, name: str, constraint: constraints.Constraint, value: Tensor) -> None:
        require_all(
            constraint.check(value),
            lambda: (
                f"Expected parameter {name} ({type(value).__name__} of shape {tuple(value.shape)}) of distribution "
                f"{type(self).__name__} to satisfy the constraint {constraint}, but found invalid values in "
                f"{list(extremes(value))}"
            ),
            ValueError,
        )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"The value argument to log_prob must be a Tensor, not {type(value).__name__}")
        shape, events, expected = value.shape, self._event_shape, self._extended_shape()
        if events and shape[-len(events) :] != events:
            raise ValueError(f"The right-most size of value must match event_shape: {shape} vs {events}.")
        if any(1 not in sizes and sizes[0] != sizes[1] for sizes in zip(shape[::-1], expected[::-1], strict=False)):
            raise ValueError(f"Value is not broadcastable with batch_shape+event_shape: {shape} vs {expected}.")
        if (support := self._declared("support")) is not None:
            require_all(
                support.check(value),
                lambda: (
                    f"Expected value argument ({type(value).__name__} of shape {tuple(shape)}) to be within the "
                    f"support ({support}) of the distribution {type(self).__name__}, but found invalid values in "
                    f"{list(extremes(value))}"
                ),
                ValueError,
            )

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in given.items())
        return f"{type(self).__name__}({', '.join(shown)})"
