"""F, its gradient and its Hessian against the definition of F, at 150 digits or more."""

import itertools

import mpmath
import numpy as np
import pytest
from oracles import enumerate_exactly, random_model
from scipy import sparse

from meshcut import Counting, MeshcutError, Model, free_energy, gradient, hessian

mp = mpmath.mp.clone()
mp.dps = 150


def exact_table(a, b, w):
    """The entries 00, 01, 10, 11, from the quadratic that the odds ratio e^w imposes."""
    alpha = mp.expm1(w)
    linear = 1 + alpha * (a + b)
    root = mp.sqrt(linear**2 - 4 * alpha * (1 + alpha) * a * b)
    both = (linear - root) / (2 * alpha) if alpha else a * b
    return 1 - a - b + both, b - both, a - both, both


def entropy(*probabilities):
    return -mp.fsum(p * mp.log(p) for p in probabilities if p > 0)


def exact_energy(model, q, counting):
    q = [mp.mpf(value) for value in q]
    node_entropies = [entropy(value, 1 - value) for value in q]
    c = np.broadcast_to(counting.node, len(q)).tolist()
    rhos = np.broadcast_to(counting.edge, len(model.edges)).tolist()
    total = -(model.offset + mp.fdot(model.theta.tolist(), q) + mp.fdot(c, node_entropies))
    for (i, j), weight, rho in zip(model.edges, model.weights.tolist(), rhos, strict=True):
        table = exact_table(q[i], q[j], mp.mpf(weight) / rho)
        total -= weight * table[3]
        if np.isfinite(rho):
            total += rho * (node_entropies[i] + node_entropies[j] - entropy(*table))
    return total


def exact_derivative(model, q, counting, *variables):
    """Nested central differences, whose steps use a fifth of the working digits."""
    if not variables:
        return exact_energy(model, q, counting)
    i, *others = variables
    step = min(mp.mpf(q[i]), 1 - mp.mpf(q[i])) / 10 ** (mp.dps // 5)
    above, below = (
        exact_derivative(model, [*q[:i], q[i] + move, *q[i + 1 :]], counting, *others)
        for move in (step, -step)
    )
    return (above - below) / (2 * step)


def assert_matches_the_definition(model, q, counting):
    q, variables = [float(value) for value in q], range(len(q))
    size = 1 + np.abs(model.theta).sum() + np.abs(model.weights).sum()
    value = float(exact_energy(model, q, counting))
    assert free_energy(model, q, counting) == pytest.approx(value, rel=0, abs=1e-14 * size)
    slopes = [float(exact_derivative(model, q, counting, i)) for i in variables]
    np.testing.assert_allclose(gradient(model, q, counting), slopes, 1e-11, 1e-13 * size)
    curvatures = np.zeros((len(q), len(q)))
    for i, j in itertools.combinations_with_replacement(variables, 2):
        curvatures[i, j] = curvatures[j, i] = exact_derivative(model, q, counting, i, j)
    np.testing.assert_allclose(hessian(model, q, counting).toarray(), curvatures, 1e-9, 1e-25)


def pair(weight):
    return Model([0.4, -0.7], [(0, 1)], [weight])


@pytest.mark.parametrize("seed", range(12))
def test_random_models_with_both_signs_of_every_number(seed):
    rng = np.random.default_rng(seed)
    model = random_model(seed, size=4, kind="mixed", strength=8)
    rho = rng.choice([-1, 1], len(model.edges)) * rng.uniform(0.2, 3, len(model.edges))
    counting = Counting(rng.uniform(-2, 2, 4), rho)
    assert_matches_the_definition(model, rng.uniform(0.01, 0.99, 4), counting)


@pytest.mark.parametrize(
    "counting", [Counting(), Counting(0, 0.5), Counting.mean_field()], ids=repr
)
def test_named_counting_numbers(counting):
    assert_matches_the_definition(random_model(3, 4, "mixed"), [0.1, 0.5, 0.5, 0.93], counting)


@pytest.mark.parametrize("rho", [1, -1])
@pytest.mark.parametrize("weight", [0, 1e-12, 0.0999, 0.1001, 19.9, 20.1, 40, 499, 501, 800])
def test_weights_of_every_size(weight, rho):
    with mp.workdps(150 + int(weight)):
        for q in (0.3, 0.6), (0.75, 0.5):
            assert_matches_the_definition(pair(weight), q, Counting(edge=rho))
            assert_matches_the_definition(pair(-weight), q, Counting(edge=rho))


@pytest.mark.parametrize("weight", [40, -40, 700, -700])
def test_a_strong_edge_on_its_ridge(weight):
    with mp.workdps(150 + abs(weight)):
        assert_matches_the_definition(
            pair(weight), (0.25, 0.25 if weight > 0 else 0.75), Counting()
        )


@pytest.mark.parametrize("rho", [0.02, -0.02, 1e4, 1e8, -1e8, 1e16])
def test_edge_counting_numbers_of_every_size(rho):
    assert_matches_the_definition(pair(1.5), (0.3, 0.6), Counting(edge=rho))


def test_mean_field_is_the_limit_of_large_rho():
    model, q = random_model(0, kind="mixed"), np.linspace(0.1, 0.9, 5)
    limit = free_energy(model, q, Counting.mean_field())
    assert free_energy(model, q, Counting(edge=1e100)) == pytest.approx(limit, abs=1e-14)


@pytest.mark.parametrize("weight", [0.05, 3, -3, 30, -30])
@pytest.mark.parametrize(
    "q", [(1e-17, 0.4), (1e-120, 1e-100), (1 - 2**-53, 1e-30), (1 - 1e-12, 1 - 2**-52)]
)
def test_marginals_next_to_0_and_1(q, weight):
    with mp.workdps(600):
        assert_matches_the_definition(pair(weight), q, Counting(0.7, 1.3))


@pytest.mark.parametrize(
    "counting", [Counting(), Counting(-1, -0.5), Counting.mean_field()], ids=repr
)
@pytest.mark.parametrize("weight", [0.05, 3, -3, 800])
def test_marginals_at_0_and_1(weight, counting):
    model = pair(weight)
    for end, other in itertools.product([0, 1], [0, 0.3, 1]):
        score = 0.4 * end - 0.7 * other + weight * end * other
        expected = -score - counting.node * float(entropy(other, 1 - other))
        assert free_energy(model, [end, other], counting) == pytest.approx(expected, abs=1e-12)
        slopes = gradient(model, [end, other], counting)
        assert slopes[0] == counting.node * (np.inf if end else -np.inf)
        if other == 0.3:
            assert slopes[1] == pytest.approx(counting.node * np.log(3 / 7) + 0.7 - weight * end)


@pytest.mark.parametrize("end", [0, 1])
def test_the_slope_at_an_end_is_finite_where_c_is_0(end):
    counting = Counting([0, 1], 0.8)
    near = gradient(pair(2), [abs(end - 1e-13), 0.3], counting)
    np.testing.assert_allclose(gradient(pair(2), [end, 0.3], counting), near, atol=1e-10)


def test_the_hessian_has_rho_in_the_numerator():
    """The published formula divides by ρ instead, and gives −5.1755033 here."""
    entry = hessian(pair(1.5), [0.3, 0.6], Counting(edge=0.5))[0, 1]
    assert entry == pytest.approx(-1.2938758, abs=1e-7)
    assert entry / 0.5**2 == pytest.approx(-5.1755033, abs=1e-7)


def test_the_hessian_is_sparse_with_the_signs_of_minus_w():
    model = random_model(2, size=8, kind="mixed", density=0.3)
    for rho in 0.5, -0.5:
        matrix = hessian(model, np.linspace(0.1, 0.9, 8), Counting(edge=rho))
        assert sparse.issparse(matrix)
        assert matrix.nnz == 8 + 2 * len(model.edges)
        assert (matrix.toarray()[tuple(model.edges.T)] * model.weights < 0).all()


@pytest.mark.parametrize("evidence", [{}, {1: 1}, {0: 1, 1: 1, 3: 0}, dict.fromkeys(range(5), 1)])
def test_on_a_tree_the_true_marginals_are_stationary_and_give_log_z(evidence):
    edges = [(0, 1), (2, 1), (1, 3)]
    model = Model([0.3, -1, 2, 0.5, -0.2], edges, [2, -3, 1], 0.7).condition(evidence)
    log_z, q = enumerate_exactly(model)
    q = np.where(model.observed < 0, q, model.observed)
    assert -free_energy(model, q) == pytest.approx(log_z, abs=1e-13)
    np.testing.assert_allclose(gradient(model, q), 0, atol=1e-12)


def test_evidence_restricts_f_to_a_face():
    whole, counting = random_model(4, kind="mixed", density=1), Counting(0.8, -1.5)
    model, q, free = whole.condition({1: 1, 2: 0}), [0.2, 1.0, 0.0, 0.7, 0.4], [0, 3, 4]
    slopes, curvatures = np.zeros(5), np.zeros((5, 5))
    for i, j in itertools.product(free, free):
        slopes[i] = exact_derivative(whole, q, counting, i)
        curvatures[i, j] = exact_derivative(whole, q, counting, i, j)
    assert free_energy(model, q, counting) == pytest.approx(float(exact_energy(whole, q, counting)))
    np.testing.assert_allclose(gradient(model, q, counting), slopes, rtol=1e-11)
    np.testing.assert_allclose(hessian(model, q, counting).toarray(), curvatures, rtol=1e-10)


def test_no_variables():
    model = Model([], [], [], offset=2.5)
    assert free_energy(model, []) == -2.5
    assert gradient(model, []).shape == (0,)
    assert hessian(model, []).shape == (0, 0)


@pytest.mark.parametrize("function", [free_energy, gradient, hessian])
@pytest.mark.parametrize(
    ("q", "message"),
    [
        ([0.5], "one probability for each of the 2 variables"),
        ([np.nan, 1], r"q\[0\] is nan"),
        ([1.5, 1], r"'a' is 1.5; it must lie in \[0, 1\]"),
        ([-0.1, 1], r"'a' is -0.1; it must lie in \[0, 1\]"),
        ([0.5, 0.5], "'b' is 0.5; it must equal its observed state, 1"),
    ],
)
def test_bad_marginals_are_named(function, q, message):
    model = Model([0, 0], [(0, 1)], [1], labels="ab").condition({"b": 1})
    with pytest.raises(MeshcutError, match=message):
        function(model, q)


def test_the_hessian_needs_an_interior_point():
    with pytest.raises(MeshcutError, match="variable 1 is 0 or 1"):
        hessian(pair(1), [0.5, 1])


def test_a_path_is_not_a_model():
    with pytest.raises(MeshcutError, match=r"meshcut\.read"):
        free_energy("grid.uai", [0.5])
