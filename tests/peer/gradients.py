"""The measure of the gradient check."""

import math


def gradients_of(model):
    return {name: p.grad for name, p in model.named_parameters()}


def gradient_errors(checkpoint, theirs):
    """Each tensor's error over the larger of its norm and 1e-3 of the whole gradient's, and that whole norm.

    `checkpoint` is of SGD with next to no momentum, whose moment is the gradient.
    """
    whole = math.hypot(*(gradient.norm() for gradient in theirs.values()))
    errors = {
        name: float((checkpoint[f"first_moment/{name}"].view_as(g) - g).norm() / max(g.norm(), 1e-3 * whole))
        for name, g in theirs.items()
    }
    return errors, whole
