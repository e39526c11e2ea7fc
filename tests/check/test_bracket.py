import ast
import itertools
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import second_checker
from constrained_oracles import least_hard_free_energy, random_constrained_model
from oracles import multi_start_minimum, random_model, textbook_free_energy
from scipy.special import entr, expit

import meshcut
from meshcut import Counting, MeshcutError, Model
from meshcut.check import at_point, everywhere, guesses
from meshcut.check.bracket import check, verify
from meshcut.formats.certificates import Certificate, write_certificate
from meshcut.model.constraints import softened

HARD = [[(0, 0)], [(0, 1)], [(1, 0)], [(1, 1)], [(0, 0), (1, 1)], [(0, 1), (1, 0)]]


def arbitrary_certificate(rng, model, c, rho, scale):
    """Meshes with narrow cells and shared points, and messages with slopes like the weights."""
    shared = rng.random(2)

    def mesh():
        narrow = shared[0] + 1e-13, 1e-13, 1 - 1e-13, 0.5, 1 - shared[1], rng.random()
        return np.r_[0, np.sort(rng.choice(np.r_[shared, narrow], rng.integers(4), False)), 1]

    def message(q, weight):
        slopes = -weight * rng.choice([0, 1, 0.5, rng.random()]) + rng.normal(0, 2, len(q) - 1)
        noise = rng.choice([0, 0, 0.1, scale]) * rng.normal(size=len(q))
        return np.r_[0, np.cumsum(slopes * np.diff(q))] + noise

    meshes = [mesh() if state < 0 else [] for state in model.observed]
    messages = [
        message(meshes[i], weight)
        for ends, weight in zip(model.edges, model.weights, strict=True)
        for i in ends
        if (model.observed[ends] < 0).all()
    ]
    point = rng.choice([0, 1, 1e-20, 1 - 1e-16, *shared, *shared, *(1 - shared)], len(meshes))
    return Certificate(
        point=np.where(model.observed < 0, point, model.observed),
        c=c,
        rho=rho,
        penalty=rng.uniform(0, 3 * scale, len(rho)),
        mesh_counts=np.array([len(q) for q in meshes]),
        mesh=np.concatenate(meshes),
        child=rng.integers(0, 2, len(rho)),
        messages=np.concatenate([[], *messages]),
    )


def diffused_certificate(model, c, rho, count=24):
    """A good certificate for a soft model, by min-sum diffusion on tables at the mesh points."""
    q = np.sin(np.linspace(0, np.pi / 2, count)) ** 2
    entropy, grid = entr(q) + entr(1 - q), np.stack(np.meshgrid(q, q, indexing="ij"), axis=-1)
    kappa = np.bincount(model.edges[:, 0], rho, len(c)) - c
    nodes = kappa[:, None] * entropy - model.theta[:, None] * q
    tables = [
        textbook_free_energy(Model([0, 0], [(0, 1)], [w]), grid, 0, r) - r * entropy[:, None]
        for w, r in zip(model.weights, rho, strict=True)
    ]
    messages = np.zeros((len(rho), 2, count))
    for _, i in itertools.product(range(40), range(len(c))):
        at = np.nonzero(model.edges == i)
        for e, end in zip(*at, strict=True):
            table = tables[e].T if end else tables[e]
            messages[e, end] = (table - messages[e, 1 - end]).min(axis=1)
        messages[at] -= (nodes[i] + messages[at].sum(axis=0)) / (len(at[0]) + 1)
    point = multi_start_minimum(model, c, rho)[1]
    counts, child = np.full(len(c), count), np.zeros(len(rho), dtype=int)
    return Certificate(point, c, rho, 0.0, counts, np.tile(q, len(c)), child, messages.ravel())


def counting_numbers(rng, model, is_bethe):
    n, m = len(model.theta), len(model.edges)
    return (np.ones(n), np.ones(m)) if is_bethe else (rng.uniform(-1, 3, n), rng.uniform(0.3, 2, m))


@pytest.mark.parametrize("seed", range(48))
def test_a_second_checker_agrees(seed, tmp_path):
    rng, scale = np.random.default_rng(seed), [1e-9, 3, 60, 1e6][seed % 4]
    model = random_model(seed, 4, "mixed", scale)
    if seed % 3 == 0:
        model = model.condition({2: seed % 2, 3: 1} if seed % 9 == 0 else {3: seed % 2})
    for pair in HARD[seed // 4 % 6] if seed >= 24 else []:
        model = model.forbid([(0, 1)], pair)
    c, rho = counting_numbers(rng, model, seed % 5 < 2)
    certificate = arbitrary_certificate(rng, model, c, rho, scale)
    if seed >= 24:
        (a, b), *more = HARD[seed // 4 % 6]
        near = 0.375 if more else 0.3
        certificate.point[:2] = (0.625 if a else 0.375), (near if b else 1 - near)
    write_certificate(tmp_path / "proof.npz", certificate)
    first = verify(model, tmp_path / "proof.npz", Counting(c, rho))
    lower, upper = second_checker.bracket(model, tmp_path / "proof.npz", c, rho)
    assert 0 < lower - first.log_z < 5e-13 * (1 + scale)
    assert 0 < first.log_z_upper - upper < 5e-13 * (1 + scale)
    assert first.gap >= first.log_z_upper - first.log_z


@pytest.mark.parametrize("scale", [1e-9, 3, 60, 1e6])
def test_no_tangent_beats_the_guess(scale):
    """Each pair of cells counts here, whereas a bracket shows only an edge's lowest."""
    rng, size = np.random.default_rng(1), 4000
    tails = expit(rng.normal(0, 15, 8))
    pool = np.unique(np.r_[0, 1, 0.25, 0.25 + 1e-13, 0.5, 0.75, tails, 1 - tails].round(14))
    first = rng.integers(0, len(pool) - 1, (2, size))
    q, y = (
        pool[[k, np.minimum(k + rng.choice([1, 1, 4, 99], size), len(pool) - 1)]] for k in first
    )
    w = scale * rng.normal(size=size)
    at_q, at_y = (
        x * (rng.normal(0, 5, size) - w * rng.choice([0, 0.3, 0.5, 1], size)) for x in (q, y)
    )

    def corners(u):
        parent = (1 - y) * np.logaddexp(0, u) + y * np.logaddexp(0, u + w) + at_y
        return u * q - at_q, parent

    lo, hi, column = -abs(w) - 60, abs(w) + 60, np.arange(size)
    for _ in range(90):
        u = (lo + hi) / 2
        child, parent = corners(u)
        best_q, best_y = q[child.argmin(axis=0), column], y[parent.argmax(axis=0), column]
        is_rising = best_q > (1 - best_y) * expit(u) + best_y * expit(u + w)
        lo, hi = np.where(is_rising, u, lo), np.where(is_rising, hi, u)
    cells = q, at_q, y, at_y, w
    with np.errstate(all="ignore"):
        proved = everywhere._edge_below(guesses.edge_tangent(*cells), *cells)
    assert abs(child.min(axis=0) - parent.max(axis=0) - proved).max() < 1e-13 * (1 + scale)


@pytest.fixture(scope="module", params=range(4))
def proved(request):
    """A model, a good certificate, and the optimum by an independent search."""
    seed = request.param
    model = random_model(seed, 4, ["attractive", "mixed"][seed % 2], 3, density=1)
    c, rho = counting_numbers(np.random.default_rng(seed), model, seed < 2)
    certificate = diffused_certificate(model, c, rho)
    return model, certificate, -textbook_free_energy(model, certificate.point, c, rho)


def test_a_good_certificate_gives_a_narrow_true_bracket(proved, monkeypatch):
    model, certificate, optimum = proved
    counting = Counting(certificate.c, certificate.rho)
    result = check(model, certificate, counting)
    assert optimum - 1e-11 < result.log_z < optimum < result.log_z_upper < optimum + 0.1
    for module in (everywhere, at_point):
        monkeypatch.setattr(module, "_BATCH", 4)
    in_small_batches = check(model, certificate, counting)
    assert in_small_batches.log_z == result.log_z
    assert in_small_batches.log_z_upper == pytest.approx(result.log_z_upper, abs=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_messages_for_the_softened_model_bound_the_hard_one(seed):
    model, rng = random_constrained_model(seed), np.random.default_rng(seed)
    c, rho = counting_numbers(rng, model, True)
    certificate = arbitrary_certificate(rng, model, c, rho, 3)
    certificate = certificate._replace(point=np.where(model.observed < 0, 0.5, model.observed))
    upper = check(model, certificate).log_z_upper
    soft = softened(model, certificate.penalty)
    assert upper == pytest.approx(check(soft, certificate).log_z_upper, abs=1e-11)
    assert upper > -least_hard_free_energy(model)


@pytest.mark.parametrize("seed", range(12))
def test_passing_over_pairs_of_cells_changes_no_bound(seed, monkeypatch):
    rng, scale = np.random.default_rng(seed), [3, 60, 1e6][seed % 3]
    model = random_model(seed, 6, "mixed", scale, density=1)
    c, rho = counting_numbers(rng, model, seed % 2)
    certificate, counting = arbitrary_certificate(rng, model, c, rho, scale), Counting(c, rho)
    quick, edge_below = check(model, certificate, counting).log_z_upper, everywhere._edge_below

    def with_useless_rows(u, *cells):
        """A row has one u, and a pair has a column of one."""
        return edge_below(u, *cells) - (np.inf if u.ndim == 1 else 0)

    monkeypatch.setattr(everywhere, "_edge_below", with_useless_rows)
    assert quick == pytest.approx(check(model, certificate, counting).log_z_upper, rel=1e-13)


def test_wrong_guesses_only_widen_the_bracket(proved, monkeypatch):
    model, certificate, _ = proved
    counting, rng = Counting(certificate.c, certificate.rho), np.random.default_rng(0)
    honest = check(model, certificate, counting)
    for name in ("node_tangent", "row_tangent", "edge_tangent", "least_entry"):
        with monkeypatch.context() as patch:
            guess = getattr(guesses, name)
            patch.setattr(guesses, name, lambda *args, f=guess: f(*args) + rng.normal())
            result = check(model, certificate, counting)
        assert result.log_z <= honest.log_z + 1e-12
        assert result.log_z_upper >= honest.log_z_upper - 1e-12


@pytest.mark.parametrize("guess", [-0.1, 0.9, np.nan])
def test_an_impossible_table_is_never_used(guess, monkeypatch):
    model, rng = Model([0, 0], [(0, 1)], [1e3]), np.random.default_rng(0)
    certificate = arbitrary_certificate(rng, model, np.ones(2), np.ones(1), 1)
    monkeypatch.setattr(guesses, "least_entry", lambda *_: np.array([guess]))
    result = check(model, certificate._replace(point=np.full(2, 0.5)))
    assert 0 < result.log_z < 500 + np.log(2)


def forgeries(rng, values):
    def with_one(value):
        changed = values.astype(float)
        changed.flat[rng.integers(values.size)] = value
        return changed

    yield from (values * factor for factor in (0, -1, 0.5, 1 + 1e-7, 2, 1e30, 1e99, 1e300))
    yield from (with_one(x) for x in (np.nan, np.inf, -np.inf, 0, 1, -1e100, 1e100, 5e-324))
    yield from (values + rng.normal(0, size, values.shape) for size in (1e-9, 1e-3))
    yield from (rng.permutation(values), values[::-1], np.roll(values, 1), np.sort(values))
    yield from (values[1:], np.r_[values, values[-1]], values[:, None], 1 - values, values + 1)


def test_no_forgery_gives_a_false_bracket(proved, tmp_path):
    model, certificate, optimum = proved
    counting, path = Counting(certificate.c, certificate.rho), tmp_path / "proof.npz"
    write_certificate(path, certificate)
    with np.load(path) as file:
        arrays = dict(file)
    rng, accepted = np.random.default_rng(0), set()
    for name in Certificate._fields:
        for values in forgeries(rng, arrays[name]):
            np.savez(path, **{**arrays, name: values})
            try:
                result = verify(model, path, counting)
            except MeshcutError:
                continue
            accepted.add(name)
            assert result.log_z <= optimum + 1e-9 and optimum <= result.log_z_upper, name
    assert accepted >= {"point", "c", "rho", "penalty", "child", "messages"}


def test_another_models_certificate_gives_a_true_bracket(proved):
    _, certificate, _ = proved
    for seed, strength in enumerate([0.1, 3, 8], 10):
        other = random_model(seed, 4, "mixed", strength, density=1)
        optimum = -multi_start_minimum(other, certificate.c, certificate.rho)[0]
        result = check(other, certificate, Counting(certificate.c, certificate.rho))
        assert result.log_z < optimum < result.log_z_upper


def test_feasibility_is_exact():
    near = [0, 5e-324, 1e-17, 2**-53, 0.1, 0.3, 0.5 - 2**-54, 0.5, 0.7, 0.9, 1 - 2**-53, 1]
    for size in (1, 2, 3):
        for pairs in itertools.combinations(itertools.product((0, 1), repeat=2), size):
            model = Model([0, 0], [(0, 1)], [1.0]).forbid([(0, 1)] * size, pairs)
            for point in itertools.product(near, repeat=2):
                q, y = map(Fraction, point)
                xi = {[[q + y - 1, y], [q, 0]][a][b] for a, b in pairs}
                is_feasible = len(xi) == 1 and max(0, q + y - 1) <= xi.pop() <= min(q, y)
                assert at_point.breaks_constraints(model, np.array(point))[0] != is_feasible


@pytest.mark.parametrize(
    "model, log_z",
    [
        (Model([], [], [], 2.0), 2.0),
        (Model([0.0, 0.0], [], []), np.log(4)),
        (Model([1.0, 2.0], [(0, 1)], [4.0]).condition({0: 1, 1: 1}), 7.0),
    ],
)
def test_models_with_no_edge_left(model, log_z, tmp_path):
    n, m, is_free = len(model.theta), len(model.edges), model.observed < 0
    point, mesh = np.where(is_free, 0.5, 1), [0, 1] * is_free.sum()
    certificate = Certificate(point, np.ones(n), np.ones(m), 0, 2 * is_free, mesh, [0] * m, [])
    write_certificate(tmp_path / "proof.npz", certificate)
    result = verify(model, tmp_path / "proof.npz")
    assert log_z - 1e-12 < result.log_z < log_z < result.log_z_upper < log_z + 1e-12


def test_the_checker_imports_nothing_of_the_solver():
    allowed = {"check", "arrays", "errors", "model", "formats"}
    for source in (Path(meshcut.__file__).parent / "check").glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0)
                for alias in node.names:
                    name = ".".join(filter(None, [getattr(node, "module", ""), alias.name]))
                    top, *rest = name.split(".")
                    is_ours = top == "meshcut" and rest and rest[0] in allowed
                    assert is_ours or top in {"numpy", *sys.stdlib_module_names}, (source, name)
