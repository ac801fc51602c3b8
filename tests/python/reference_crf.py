"""Mean-field inference by the formulas of docs/crf.md, on the lattice of reference.py."""

import numpy as np
from scipy.special import softmax

from reference import Reference, pixel_positions


def dense_crf(
    probabilities,
    image,
    iterations=5,
    sigma_smooth=3,
    weight_smooth=3,
    sigma_space=80,
    sigma_range=13,
    weight=10,
    compatibility=None,
):
    """For arrays of shape (*spatial, labels) and (*spatial, channels)."""
    labels = probabilities.shape[-1]
    if labels == 1:
        pairs = np.concatenate([1 - probabilities, probabilities], axis=-1)
        sigmas_and_weights = sigma_smooth, weight_smooth, sigma_space, sigma_range, weight
        return dense_crf(pairs, image, iterations, *sigmas_and_weights, compatibility)[..., 1:]
    logits = np.log(probabilities.astype(np.float64).clip(1e-5, 1)).reshape(-1, labels)
    costs = -np.eye(labels) if compatibility is None else compatibility
    terms = []
    for factor, positions in (
        (weight_smooth, pixel_positions(image[..., :0], sigma_smooth, 1)),
        (weight, pixel_positions(image, sigma_space, sigma_range)),
    ):
        lattice = Reference(positions)
        terms.append((factor, lattice, lattice.apply(np.ones((len(logits), 1))) ** -0.5))
    state = softmax(logits, axis=1)
    for _ in range(iterations):
        messages = sum(factor * s * lattice.apply(s * state) for factor, lattice, s in terms)
        state = softmax(logits - messages @ costs.T, axis=1)
    return state.reshape(probabilities.shape)
