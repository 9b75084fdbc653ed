"""JAX as a rushlight device: `python examples/jax_backend.py`, after `pip install jax`.

The device has JAX's dtypes, so it is 32-bit unless JAX_ENABLE_X64=1 is set. To install it for good,
put the class in a package, as docs/backends.md describes. JAX flushes denormals to zero, so test it
with `rushlight conformance jax --no-denormals`.
"""

from typing import Any

import rushlight as torch
from rushlight.plugin import ArrayApiBackend, Call, Launch, register


class JaxBackend(ArrayApiBackend):
    contract = 1
    library = "jax.numpy"

    def assign(self, array: Any, key: Any, values: Any) -> Any:
        """JAX's arrays are immutable, so a write makes a new one."""
        return array.at[key].set(values)

    def prepare(self, call: Call) -> Launch | None:
        """JAX's sinh and cosh lose digits on large inputs. Declined, they are decomposed."""
        return None if call.kernel.name in ("sinh", "cosh") else super().prepare(call)


if __name__ == "__main__":
    register("jax", JaxBackend)
    x = torch.arange(6.0, device="jax").reshape(2, 3)
    x[:, 1] += 10
    print(x @ x.T, x.argmax(1), x.softmax(1), sep="\n")
