"""Trades time for memory: part of a model keeps only its inputs, and runs again when backward needs the rest."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from rushlight import Tensor, autocast, get_autocast_dtype, is_autocast_enabled
from rushlight._autograd.graph import Saved, node_class
from rushlight._autograd.mode import mode, recorded
from rushlight._autograd.recording import save
from rushlight._base import trees
from rushlight._dispatch import interpreters
from rushlight._dispatch.batching import Level
from rushlight._runtime.generator import Generator, generator_of
from rushlight.autograd import Function, backward
from rushlight.autograd.graph import saved_tensors_hooks
from rushlight.plugin._device import CPU, Device

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "noop_context_fn",
]

_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]

_SAVER = node_class("checkpoint()")(None, (), ())
"""Whom an error names as having saved a tensor that has since been changed."""


class CheckpointError(RuntimeError):
    """A function did not do the same when it ran again."""


def noop_context_fn() -> _Contexts:
    """No context for either run."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], _Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which runs again in backward, with the same random numbers and autocast.

    With `use_reentrant=False` the graph is recorded as usual, without its tensors, and everything in autograd works.
    With True there is one node for the whole function, which only `backward()` can pass, and only tensors that are
    themselves arguments or results take part. `context_fn` gives a context for each of the two runs.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be one of ['default', 'none'], but got {determinism_check}")
    if use_reentrant is None:
        warnings.warn(
            "checkpoint: the use_reentrant parameter should be passed explicitly; False is best", stacklevel=2
        )
    if use_reentrant or use_reentrant is None:
        if kwargs:
            raise ValueError(f"Unexpected keyword arguments: {','.join(kwargs)}. They need use_reentrant=False.")
        if context_fn is not noop_context_fn or debug:
            raise ValueError("Passing `context_fn` or `debug` is only supported when use_reentrant=False.")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    first, second = context_fn()
    if not mode.grad:
        return function(*args, **kwargs)
    conditions = _Conditions((args, kwargs), preserve_rng_state)
    inputs = [save(each, ()) if isinstance(each, Tensor) else each for each in args]

    def run_again() -> None:
        with conditions.restored(), second:
            function(*[each.unpack(_SAVER) if isinstance(each, Saved) else each for each in inputs], **kwargs)

    region = _Region(run_again, checks=determinism_check == "default")
    with saved_tensors_hooks(region.pack, region.unpack), first:
        result = function(*args, **kwargs)
    region.stops_early = early_stop
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply layers in turn, in so many segments, of which all but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"segments should be from 1 to the number of layers, {len(layers)}, but got {segments}")
    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        segment = functools.partial(_in_turn, layers[start : start + size])
        input = checkpoint(segment, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return _in_turn(layers[last:], input)


def _in_turn(layers: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for layer in layers:
        value = layer(value)
    return value


class _Conditions:
    """What a function depends on besides its arguments: the generators and autocast of their devices and the host."""

    def __init__(self, arguments: object, preserve_rng_state: bool) -> None:
        devices = {CPU, *_devices(arguments)}
        self._states = _states(map(generator_of, devices) if preserve_rng_state else ())
        self._casts = {device.type: _autocast_state(device.type) for device in devices}
        self._levels = [each for each in interpreters.thread.entries if isinstance(each, Level)]

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with recorded(), contextlib.ExitStack() as stack:
            stack.callback(_set_states, _states(self._states))
            _set_states(self._states)
            for device_type, state in self._casts.items():
                if state != _autocast_state(device_type):
                    stack.enter_context(autocast(device_type, *state))
            for level in self._levels:  # `vmap` has a say in random draws
                if level not in interpreters.thread.entries:
                    stack.enter_context(level)
            yield


def _devices(tree: object) -> list[Device]:
    return [each.device for each in trees.leaves(tree) if isinstance(each, Tensor)]


def _autocast_state(device_type: str) -> tuple[Any, bool]:
    return get_autocast_dtype(device_type), is_autocast_enabled(device_type)


def _states(generators: Iterable[Generator]) -> dict[Generator, Tensor]:
    return {generator: generator.get_state() for generator in set(generators)}


def _set_states(states: dict[Generator, Tensor]) -> None:
    for generator, state in states.items():
        generator.set_state(state)


class _Vacancy:
    """What a node keeps in place of a tensor. It is filled by running again, and emptied by being read."""

    __slots__ = ("__weakref__", "kind", "saved")

    def __init__(self, tensor: Tensor) -> None:
        self.kind = _kind(tensor)
        self.saved: Saved | None = None


def _kind(tensor: Tensor) -> tuple[object, ...]:
    return tensor._spec.shape, tensor._spec.dtype, tensor._spec.device


class _Filled(BaseException):
    """Cuts the second run short once it has nothing more to give. No `except Exception` of the user's catches it."""


class _Region:
    """The tensors that one call saves, which the two runs match up by their order."""

    def __init__(self, run_again: Callable[[], None], *, checks: bool) -> None:
        self._run_again, self._checks = run_again, checks
        self._vacancies: list[weakref.ref[_Vacancy]] = []
        self.stops_early = True
        """Always so until the first run has ended, which matters if that takes gradients itself."""

    def pack(self, tensor: Tensor) -> _Vacancy:
        vacancy = _Vacancy(tensor)
        self._vacancies.append(weakref.ref(vacancy))
        return vacancy

    def unpack(self, vacancy: _Vacancy) -> Tensor:
        if vacancy.saved is None:
            self._fill()
        saved, vacancy.saved = vacancy.saved, None
        assert saved is not None
        return saved.unpack(_SAVER)

    def _fill(self) -> None:
        count = 0

        def pack(tensor: Tensor) -> Tensor:
            nonlocal count
            tensor = tensor.detach()
            if count < len(self._vacancies) and (vacancy := self._vacancies[count]()) is not None:
                if self._checks and _kind(tensor) != vacancy.kind:
                    raise CheckpointError(
                        "checkpoint: Recomputed values have different metadata than during the forward pass: saved "
                        f"tensor {count} was {vacancy.kind} and is now {_kind(tensor)}"
                    )
                vacancy.saved = Saved(tensor)
            count += 1
            if self.stops_early and count == len(self._vacancies):
                raise _Filled
            return tensor

        with contextlib.suppress(_Filled), saved_tensors_hooks(pack, lambda tensor: tensor):
            self._run_again()
        if count != len(self._vacancies):
            raise CheckpointError(
                "checkpoint: A different number of tensors was saved during the original forward and recomputation: "
                f"{len(self._vacancies)} and {count}"
            )


def detach_variable(inputs: Iterable[Any]) -> tuple[Any, ...]:
    """Arguments whose tensors have become leaves, which require a gradient if the originals did."""
    return tuple(
        each.detach().requires_grad_(each.requires_grad) if isinstance(each, Tensor) else each for each in inputs
    )


class CheckpointFunction(Function):
    """The reentrant checkpoint, whose backward records the function and starts a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, run_function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        if not any(ctx.needs_input_grad):
            warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=4)
        ctx.run_function, ctx.conditions = run_function, _Conditions(args, preserve_rng_state)
        ctx.others = [None if isinstance(each, Tensor) else each for each in args]
        ctx.save_for_backward(*[each if isinstance(each, Tensor) else None for each in args])
        return run_function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if mode.targeted:
            raise RuntimeError(
                "When use_reentrant=True, torch.utils.checkpoint is incompatible with .grad() or passing an `inputs` "
                "parameter to .backward(). Pass use_reentrant=False."
            )
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        inputs = detach_variable(other if tensor is None else tensor for tensor, other in pairs)
        with ctx.conditions.restored():
            results = ctx.run_function(*inputs)
        roots = [
            (result, grad)
            for result, grad in zip(results if isinstance(results, tuple) else (results,), grads, strict=True)
            if isinstance(result, Tensor) and result.requires_grad
        ]
        if not roots:
            raise RuntimeError("none of output has requires_grad=True, so this checkpoint() has no gradient to give")
        backward([result for result, _ in roots], [grad for _, grad in roots])
        return None, None, *[each.grad if isinstance(each, Tensor) else None for each in inputs]
