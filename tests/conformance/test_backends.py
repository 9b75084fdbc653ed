"""Backends that are right pass the whole suite: which tests them, every decomposition, and the tolerances."""

from pathlib import Path

import pytest
from least_backend import LeastBackend
from strict_backend import StrictBackend

from rushlight.plugin import _registry, register


def failures(conformance, device, examples):
    status, results = conformance(device, "--examples", examples)
    failed = {name: result["message"] for name, result in results.items() if result["status"] == "failed"}
    assert status == bool(failed)
    return failed


def test_the_least_backend_that_the_guide_allows(conformance):
    register("least", LeastBackend)
    assert failures(conformance, "least", 2) == {}


def test_the_example(conformance, monkeypatch):
    if "example" not in _registry.device_types():
        monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/plugin/src")
        from rushlight_example import ExampleBackend

        register("example", ExampleBackend)
    assert failures(conformance, "example", 0) == {}


def test_the_adapter_over_array_api_strict(conformance):
    pytest.importorskip("array_api_strict")
    register("array_api_strict", StrictBackend)
    assert failures(conformance, "array_api_strict", 0) == {}
