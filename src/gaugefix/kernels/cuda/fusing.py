"""Which products are fused with the addition that takes them.

NVRTC would choose by how often a product is used, and in which branch, so the variants of a kernel
would round differently. It is told to fuse nothing, and this rule looks at one addition alone.
"""

from dataclasses import dataclass

from gaugefix.kernels.tracer import Real, Scalar


@dataclass(frozen=True)
class Fused:
    """±a b ± c, rounded once. `form` is its CUDA C, with a place for each of the `operands`."""

    form: str
    operands: tuple[Scalar, Scalar, Scalar]


def fused(operation: Real) -> Fused | None:
    """Of two products, the second is fused, since sums of products grow to the right."""
    if operation.code not in ("add", "sub"):
        return None
    left, right = operation.operands
    minus = operation.code == "sub"
    for term, negative, other, other_negative in (
        (right, minus, left, False),
        (left, False, right, minus),
    ):
        if isinstance(term, Real) and term.code == "neg":
            term, negative = term.operands[0], not negative
        if isinstance(term, Real) and term.code == "mul":
            a, b = term.operands
            form = f"fma({'-' * negative}{{}}, {{}}, {'-' * other_negative}{{}})"
            return Fused(form, (a, b, other))
    return None


def operands_when_fused(operation: Real) -> tuple[Scalar, ...]:
    """A fused addition takes the factors of its product, which then need not be formed."""
    return (fused(operation) or operation).operands
