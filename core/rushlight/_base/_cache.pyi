from collections.abc import Callable
from typing import Any

from rushlight._base.memo import Account

def remembering(function: Callable[..., Any], budget: Account, /) -> Callable[..., Any]: ...
