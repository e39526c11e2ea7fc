"""The formulas for one variable and one edge, for kernels to call. See docs/proofs/mesh.md.

A logit may be infinite, and ρ is infinite for mean field. The formulas named `edge_…` take the two
ends' marginals, W and ρ.
"""

import math

from meshcut.runtime import simd
from meshcut.runtime.jit import formula
from meshcut.runtime.simd import LOG_2

Marginal = tuple[float, float, float, float]  # the logit, q, 1 − q and the entropy
Table = tuple[float, float, float, float]  # the entries 00, 01, 10, 11

TINY = 1e-300  # stands in for 0 under a logarithm


@formula
def probabilities(logit: float) -> tuple[float, float]:
    """Return q and 1 − q, each to full relative precision."""
    odds = math.exp(-abs(logit))
    large = 1.0 / (1.0 + odds)
    return (large, odds * large) if logit >= 0 else (odds * large, large)


@formula
def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@formula
def log_add(a: float, b: float) -> float:
    if a == b:
        return a + LOG_2
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@formula
def x_log_x(x: simd.Vector) -> simd.Vector:
    return x * simd.log(simd.positive(x))


@formula
def entropy(q: float, p: float) -> float:
    return -simd.total(x_log_x(simd.of(q, p, 0.0, 0.0)))


@formula
def marginal(logit: float) -> Marginal:
    q, p = probabilities(logit)
    return logit, q, p, entropy(q, p)


@formula
def _field(q: float, p: float, weight: float, rho: float) -> float:
    """Return the field that a cavity with these probabilities sends, where e^(W/ρ) is finite."""
    if math.isinf(rho):
        return weight * q
    w = weight / rho
    return rho * (math.log1p(q * math.expm1(w)) if abs(w) < 0.1 else math.log(p + q * math.exp(w)))


@formula
def field_from_cavity(cavity: float, weight: float, rho: float) -> float:
    """Return ρ·m, the field that a variable with this cavity field sends along an edge."""
    if abs(weight / rho) < 500:
        q, p = probabilities(cavity)
        return _field(q, p, weight, rho)
    return rho * log_add(-softplus(cavity), weight / rho - softplus(-cavity))


@formula
def edge_table(at_i: Marginal, at_j: Marginal, weight: float, rho: float) -> Table:
    """Return the table with these margins and odds ratio e^(W/ρ), accurate in absolute terms."""
    (_, q_i, p_i, _), (_, q_j, p_j, _), w = at_i, at_j, weight / rho
    if w < 0:
        q_j, p_j = p_j, q_j
    difference = q_i * p_j - q_j * p_i
    swapped = difference < 0
    if swapped:
        q_i, p_i, q_j, p_j, difference = q_j, p_j, q_i, p_i, -difference
    t = math.exp(-abs(w))
    s = 1 - t if t < 0.5 else -math.expm1(-abs(w))
    b = difference + t * (q_j + p_i)
    root = math.sqrt(b * b + 4 * s * t * q_j * p_i)
    m01 = min(2 * t * q_j * p_i / (b + root), q_j, p_i) if b > 0 else 0.0
    m10 = m01 + difference
    m11 = 2 * q_i * q_j / (t + s * (q_i + q_j) + root) if q_j > 0 else 0.0
    m00 = 2 * p_i * p_j / (t + s * (p_i + p_j) + root) if p_i > 0 else 0.0
    if swapped:
        m01, m10 = m10, m01
    return (m01, m00, m11, m10) if w < 0 else (m00, m01, m10, m11)


@formula
def _log_table(logit_i: float, logit_j: float, w: float) -> Table:
    """Return the logs of that table, for finite logits. Nothing underflows, whatever their size."""
    if w < 0:
        logit_j = -logit_j
    swapped = logit_i < logit_j
    if swapped:
        logit_i, logit_j = logit_j, logit_i
    q_i, p_i = -softplus(-logit_i), -softplus(logit_i)
    q_j, p_j = -softplus(-logit_j), -softplus(logit_j)
    t, s = -abs(w), math.log(-math.expm1(-abs(w)))
    difference = q_i + p_j + math.log(-math.expm1(logit_j - logit_i))
    b = log_add(difference, t + log_add(q_j, p_i))
    root = 0.5 * log_add(2 * b, 2 * LOG_2 + s + t + q_j + p_i)
    m01 = LOG_2 + t + q_j + p_i - log_add(b, root)
    m10 = log_add(m01, difference)
    m11 = LOG_2 + q_i + q_j - log_add(log_add(t, root), s + log_add(q_i, q_j))
    m00 = LOG_2 + p_i + p_j - log_add(log_add(t, root), s + log_add(p_i, p_j))
    if swapped:
        m01, m10 = m10, m01
    return (m01, m00, m11, m10) if w < 0 else (m00, m01, m10, m11)


@formula
def edge_energy(at_i: Marginal, at_j: Marginal, weight: float, rho: float) -> tuple[float]:
    """Return g = −W ξ + ρ I."""
    (_, q_i, p_i, entropy_i), (_, q_j, p_j, entropy_j), w = at_i, at_j, weight / rho
    if math.isinf(rho):
        return (-weight * q_i * q_j,)
    m00, m01, m10, m11 = table = edge_table(at_i, at_j, weight, rho)
    if abs(w) < 0.1:
        # A difference of entropies would lose the digits that a large ρ multiplies.
        covariance, information = math.expm1(w) * m01 * m10, 0.0
        for cell, product in enumerate((p_i * p_j, p_i * q_j, q_i * p_j, q_i * q_j)):
            excess = -covariance if 0 < cell < 3 else covariance
            information += table[cell] * math.log1p(excess / product) if product > 1e-290 else 0.0
    else:
        information = simd.total(x_log_x(simd.of(m00, m01, m10, m11))) + (entropy_i + entropy_j)
    return (rho * information - weight * m11,)


@formula
def _finite_logit(logit: float, w: float) -> float:
    """Return a stand-in for ±∞ that is too far out for the edge to tell the difference."""
    return math.copysign(2 * abs(w) + 2000, logit) if math.isinf(logit) else logit


@formula
def edge_fields(at_i: Marginal, at_j: Marginal, weight: float, rho: float) -> tuple[float, float]:
    """Return −∂g/∂q_i and −∂g/∂q_j: the fields ρ·m that the edge puts on i and on j."""
    logit_i, logit_j, w = at_i[0], at_j[0], weight / rho
    if max(abs(logit_i), abs(logit_j), abs(w)) < 20:
        e00, e01, e10, _ = edge_table(at_i, at_j, weight, rho)
        given_i, given_j = e00 + e01, e00 + e10  # a cavity is the marginal given 0 at the far end
        on_i = _field(e01 / given_i, e00 / given_i, weight, rho)
        return on_i, _field(e10 / given_j, e00 / given_j, weight, rho)
    m00, m01, m10, _ = _log_table(_finite_logit(logit_i, w), _finite_logit(logit_j, w), w)
    return field_from_cavity(m01 - m00, weight, rho), field_from_cavity(m10 - m00, weight, rho)


@formula
def edge_hessian(at_i: Marginal, at_j: Marginal, weight: float, rho: float) -> tuple[float, float]:
    """Return the edge's Hessian, scaled by √v at each end: its diagonal and its off-diagonal entry.

    With r the table's correlation, they are ρr²/(1 − r²) and −ρr/(1 − r²). Logits are finite.
    """
    logit_i, logit_j, w = at_i[0], at_j[0], weight / rho
    log_variances = -softplus(logit_i) - softplus(-logit_i) - softplus(logit_j) - softplus(-logit_j)
    if w == 0:
        return 0.0, -weight * math.exp(0.5 * log_variances)
    m00, m01, m10, m11 = _log_table(logit_i, logit_j, w)
    log_t = log_add(m00 + m11 + log_add(m01, m10), m01 + m10 + log_add(m00, m11))
    log_covariance = max(m00 + m11, m01 + m10) + math.log(-math.expm1(-abs(w)))
    diagonal = rho * math.exp(2 * log_covariance - log_t)
    across = abs(rho) * math.exp(log_covariance + 0.5 * log_variances - log_t)
    return diagonal, -math.copysign(across, weight)


@formula
def add_compensated(total: float, lost: float, term: float) -> tuple[float, float]:
    """Add a term to the sum total + lost, whose error does not grow with its length."""
    updated = total + term
    taken = updated - total
    return updated, lost + ((total - (updated - taken)) + (term - taken))
