"""Prints the coefficients in src/kernels/simd/math.h, lowest power first, each with its largest relative error."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

Array = NDArray[Any]
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def chebyshev_nodes(low: float, high: float, count: int = 4000) -> Array:
    return np.asarray((low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count))


def fit(
    name: str, x: Array, y: Array, weight: Array, degree: int, divisor_degree: int = 0, at_zero: float | None = None
) -> None:
    """Nears the minimax P(x) / Q(x) by least squares, weighting each point by its errors so far (Lawson's method)."""
    fixed = [] if at_zero is None else [at_zero]
    basis = np.stack(
        [x**i for i in range(len(fixed), degree + 1)] + [-y * x**i for i in range(1, divisor_degree + 1)], 1
    )
    emphasis, divisor = np.ones_like(x), np.ones_like(x)
    results = []
    for attempt in range(300):
        rows = weight * np.sqrt(emphasis) / divisor
        norms = np.linalg.norm(basis * rows[:, None], axis=0)
        solution = np.linalg.lstsq(basis * rows[:, None] / norms, (y - sum(fixed)) * rows, rcond=None)[0] / norms
        split = degree + 1 - len(fixed)
        p, q = [*fixed, *solution[:split]], [1.0, *solution[split:]]
        divisor = polyval(x, q)
        errors = abs(polyval(x, p) / divisor - y) * weight
        results.append((errors.max(), p, q))
        if attempt > 5:
            emphasis = emphasis * errors / (emphasis * errors).mean() + 1e-12
    error, p, q = min(results)
    print(f"{name} ({error:.1e})")
    for polynomial in (p, q) if divisor_degree else (p,):
        print("  " + ", ".join(f"{c:.9g}F" for c in polynomial))


def main() -> None:
    r = chebyshev_nodes(-0.3467, 0.3467)
    fit("(e^r - 1 - r) / r^2", r, (np.expm1(r) - r) / r**2, r**2 / np.exp(r), 4)
    f = chebyshev_nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("(log(1 + f) - f + f^2 / 2) / f^3", f, (np.log1p(f) - f + f**2 / 2) / f**3, abs(f**3 / np.log1p(f)), 7)
    a = chebyshev_nodes(1e-4, 1)
    fit("erf(a) / a - 1, in a^2", a**2, erf(a) / a - 1, a / erf(a), 6)
    a = chebyshev_nodes(1, 4)
    fit("log(erfc(a)), in a - 1", a - 1, np.log(erfc(a)), erfc(a), 6)
    a = chebyshev_nodes(0, 14.5)
    mills = erfc(a / math.sqrt(2)) / 2 * np.exp(a**2 / 2)
    fit("Phi(-a) * e^(a^2 / 2), as a quotient", a, mills, 1 / mills, 4, 5, at_zero=0.5)


if __name__ == "__main__":
    main()
