"""The pocket algorithm (Gallant, 1990): keep the model with the lowest error seen during training."""

import math


class Pocket[ModelT]:
    """The best model so far and its error. `model` is None before the first update."""

    def __init__(self) -> None:
        self.model: ModelT | None = None
        self.error = math.inf

    def update(self, model: ModelT, error: float) -> None:
        """Store `model` if `error` is at most the best error, so that the later model wins a tie."""
        if error <= self.error:
            self.model = model
            self.error = error
