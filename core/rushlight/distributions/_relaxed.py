"""What the concrete distributions have in common."""

from __future__ import annotations

from typing import Any

from rushlight.distributions.transformed_distribution import TransformedDistribution


class Relaxed(TransformedDistribution):
    """The base distribution is that of the samples' logits, and has the parameters."""

    has_rsample = True

    temperature = property(lambda self: self.base_dist.temperature, doc="The lower, the nearer to 0 or 1 are samples.")
    probs = property(lambda self: self.base_dist.probs, doc="The probabilities.")
    logits = property(lambda self: self.base_dist.logits, doc="The log-odds or log-probabilities.")

    def _validate_parameters(self) -> None:
        """The base distribution has done that."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "base_dist" not in state:  # release 0.1 kept the parameters here, or in a Categorical
            holder = vars(state["_categorical"]) if "_categorical" in state else state
            given = "logits" if "logits" in holder else "probs"
            family: Any = next(cls for cls in type(self).__mro__ if Relaxed in cls.__bases__)
            state = state | vars(family(state["temperature"], **{given: holder[given]}))
        getattr(super(), "__setstate__", vars(self).update)(state)
