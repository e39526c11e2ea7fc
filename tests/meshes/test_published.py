"""The published meshes against a plain transcription of their formulas."""

import itertools
import tracemalloc

import numpy as np
import pytest
from oracles import random_model
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import expit, logit

import meshcut
from meshcut import Counting, MeshcutError, Model, meshes
from meshcut.energy.problem import Problem
from meshcut.recipes import first_order
from meshcut.recipes.boxes import BOXES, field_range, find_box

PUBLISHED = [meshes.simple, meshes.minsum, meshes.adaptive_minsum]


def propagated(model):
    """A, 1 − B, and the fields θ + log L and θ + W − log U, of an attractive model."""
    size = len(model.theta)
    weights = np.zeros((size, size))
    weights[tuple(model.edges.T)] = model.weights
    weights += weights.T
    alpha, total = np.expm1(weights), weights.sum(axis=1)
    lower = upper = np.ones(size)
    for _ in range(200):
        a, b = expit(model.theta + np.log(lower)), expit(-model.theta - total + np.log(upper))
        lower = (1 + alpha * a / (1 + alpha * np.outer(1 - b, 1 - a))).prod(axis=1)
        upper = (1 + alpha * b / (1 + alpha * np.outer(1 - a, 1 - b))).prod(axis=1)
    return a, 1 - b, model.theta + np.log(lower), model.theta + total - np.log(upper)


def published_spacings(model, epsilon):
    first, last, lowest, highest = propagated(model)
    width, steepest = last - first, highest - lowest
    return {
        meshes.simple: 2 * epsilon / (len(width) * steepest),
        meshes.minsum: 2 * epsilon * np.sqrt(width / steepest) / np.sqrt(width * steepest).sum(),
    }


@pytest.mark.parametrize("recipe", [meshes.simple, meshes.minsum])
@pytest.mark.parametrize("seed", range(4))
def test_the_box_is_covered_to_half_a_spacing_by_the_fewest_points(recipe, seed):
    model = random_model(seed, density=1)
    first, last, *_ = propagated(model)
    spacing = published_spacings(model, 0.05)[recipe]
    mesh = recipe(0.05, box="bound-propagation").build(model)
    assert [len(points) for points in mesh] == np.ceil((last - first) / spacing).tolist()
    for i, points in enumerate(mesh):
        furthest = max(points[0] - first[i], last[i] - points[-1], *(np.diff(points) / 2))
        assert furthest <= spacing[i] / 2


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_minsum_spends_a_whole_share_on_each_side_of_each_point(seed):
    model = random_model(seed, size=4, density=1)
    first, last, lowest, highest = propagated(model)
    claims = np.sqrt((last - first) * (highest - lowest))
    mesh = meshes.adaptive_minsum(0.2, box="bound-propagation").build(model)

    def reach(i, start, slope):
        def unspent(end):
            return 0.2 * claims[i] / claims.sum() - quad(slope, start, end)[0]

        return last[i] if unspent(last[i]) >= 0 else brentq(unspent, start, last[i])

    for i, points in enumerate(mesh):
        expected, covered = [], first[i]
        while covered < last[i]:
            expected.append(reach(i, covered, lambda q, i=i: logit(q) - lowest[i]))
            covered = reach(i, expected[-1], lambda q, i=i: highest[i] - logit(q))
        assert points == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_a_fine_mesh_promises_epsilon_and_no_less(recipe):
    layout = recipe(1e-3)._layout(Problem.of(random_model(0, strength=6, density=1)))
    assert layout.promised_error == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("kind", ["attractive", "balanced"])
@pytest.mark.parametrize("box", BOXES[1:])
def test_the_slope_bounds_hold_at_every_corner_of_the_box(kind, box):
    for seed in range(8):
        model = random_model(seed, size=4, kind=kind, strength=5)
        lo, hi = find_box(Problem.of(model), box)
        lowest, highest = field_range(Problem.of(model), lo, hi)
        for corner in map(np.array, itertools.product(*zip(lo, hi, strict=True))):
            slope = meshcut.gradient(model, expit(corner))
            assert (corner - highest - 1e-9 <= slope).all()
            assert (slope <= corner - lowest + 1e-9).all()


@pytest.mark.parametrize("box", BOXES)
def test_a_flipped_variable_gets_the_mirrored_mesh(box):
    rng = np.random.default_rng(0)
    edges = np.array(list(itertools.combinations(range(4), 2)))
    fields, couplings, signs = rng.normal(0, 0.1, 4), rng.uniform(0.5, 1, 6), np.array([1, -1] * 2)
    plan = meshes.minsum(0.3, box=box)
    plain = plan.build(Model.from_ising(fields, edges, couplings))
    flipped = plan.build(Model.from_ising(fields * signs, edges, couplings * signs[edges].prod(1)))
    for sign, before, after in zip(signs, plain, flipped, strict=True):
        assert after == pytest.approx(before if sign > 0 else 1 - before[::-1])


@pytest.mark.parametrize("box", BOXES)
def test_a_predicted_size_is_near_the_counted_one_and_says_so(box, monkeypatch):
    model, plan = random_model(1, strength=9, density=1), meshes.adaptive_minsum(0.01, box=box)
    counted = plan.size(model)
    monkeypatch.setattr(first_order, "_MOST_ARCS_COUNTED", 0)
    predicted = plan.size(model)
    assert counted.exact and not predicted.exact
    assert counted.points > 1000
    assert predicted.points == pytest.approx(counted.points, rel=0.005)
    assert sum(map(len, plan.build(model))) == counted.points


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_a_huge_mesh_is_sized_without_being_built(recipe, data):
    model = meshcut.read(data / "Segmentation_16.uai")
    recipe(1e3).size(model)
    tracemalloc.start()
    size = recipe(1e-3).size(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6 < size.points
    assert size.bytes > 64 * size.arcs > 1e14
    if recipe is meshes.minsum:
        assert size.arcs == pytest.approx(9e14, rel=0.1)


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_other_counting_numbers_are_refused(recipe):
    with pytest.raises(MeshcutError, match=r"only for the Bethe.*arcsine"):
        recipe(0.1).size(random_model(0), counting=Counting(edge=0.5))
