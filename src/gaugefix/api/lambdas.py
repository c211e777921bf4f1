"""What a caller says of covariant gauge's Λ: one of their own, or a start that had one."""

from numpy.typing import ArrayLike

from gaugefix.api.arrays import colour_matrices
from gaugefix.api.transform import Transform
from gaugefix.conditions.condition import Condition, HasSource
from gaugefix.conditions.covariant import Covariant
from gaugefix.errors import FieldError, SettingsError, warn
from gaugefix.lattice.geometry import Lattice
from gaugefix.solver.identity import digest


def gauge_for(gauge: str | None, given: object) -> str | None:
    """A Λ points to its gauge, if none is named."""
    return Covariant.name if gauge is None and given is not None else gauge


def with_lambda(condition: Condition, given: ArrayLike | None, lattice: Lattice) -> Condition:
    """The condition with this rank's part of a Λ, if one is `given`. Collective."""
    lattice.comm.require_same({"`lambda_`": "absent" if given is None else "given"})
    if given is None:
        return condition
    if not isinstance(condition, HasSource):
        raise SettingsError(f"`lambda_` belongs to covariant gauge with ξ > 0, not to {condition}")
    matrices, _ = colour_matrices(given, False, "Λ", lattice)
    if (n := matrices.shape[-1]) != condition.group.colours:
        raise FieldError(f"Λ has {n}×{n} matrices, and the links are in {condition.group}")
    return condition.with_source(matrices, digest(lattice, matrices[None]))


def warn_of_another_lambda(start: object, condition: Condition) -> None:
    """Whoever tightens a result means the same Λ, and could easily leave out its seed."""
    record = start.metadata.fixing if isinstance(start, Transform) else {}
    if any(record.get(name, key) != key for name, key in condition.origin.items()):
        warn(
            f"`start` was fixed to another Λ, with `seed={record.get('seed', 0)}`; Λ is the same "
            "only if the seed and every bit of the links are",
            UserWarning,
        )
