"""A whole backend over array-api-strict, which refuses whatever the standard does not promise."""

from rushlight.plugin import ArrayApiBackend


class StrictBackend(ArrayApiBackend):
    contract = 1
    library = "array_api_strict"
