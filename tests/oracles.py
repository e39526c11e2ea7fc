"""Seeded models, and answers that share no code with meshcut."""

import itertools

import numpy as np
from scipy.special import logsumexp

from meshcut import Model


def random_model(seed, size=5, kind="attractive", strength=4.0, density=0.7):
    """Fields roughly cancel the couplings, so that several local optima are common."""
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in itertools.combinations(range(size), 2) if rng.random() < density]
    edges = rng.permuted(np.array(pairs, dtype=int).reshape(-1, 2), axis=1)
    weights = rng.uniform(0, strength, len(edges))
    if kind == "balanced":
        weights *= rng.choice([-1, 1], size)[edges].prod(axis=1)
    elif kind == "mixed":
        weights *= rng.choice([-1, 1], len(edges))
    theta = rng.normal(0, 0.5, size) - np.bincount(edges.ravel(), weights.repeat(2), size) / 2
    return Model(theta, edges, weights, rng.normal())


def scored_states(model):
    """Every state that agrees with the evidence, and its log weight."""
    choices = [(0, 1) if state < 0 else (int(state),) for state in model.observed]
    states = np.array(list(itertools.product(*choices)), dtype=float)
    both = states[:, model.edges[:, 0]] * states[:, model.edges[:, 1]]
    return states, model.offset + states @ model.theta + both @ model.weights


def enumerate_exactly(model):
    """The true log Z and marginals."""
    states, scores = scored_states(model)
    log_z = logsumexp(scores)
    return log_z, np.exp(scores - log_z) @ states
