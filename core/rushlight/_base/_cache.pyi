from collections.abc import Callable
from typing import Any

def remembering(function: Callable[..., Any], added: Callable[[Callable[[], None]], None], /) -> Callable[..., Any]: ...
