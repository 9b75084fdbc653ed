from collections.abc import Callable
from typing import Any

def remembering(
    function: Callable[..., Any], spent: list[Any], limit: list[int], review: Any, /
) -> Callable[..., Any]: ...
