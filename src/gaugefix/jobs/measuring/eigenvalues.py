"""The lowest eigenvalues of the Faddeev–Popov operator, field by field."""

from collections.abc import Callable, Sequence
from typing import Any

from gaugefix.api.measuring import inverse_for, room_for_solves
from gaugefix.comm.communicator import Communicator
from gaugefix.conditions.condition import Condition
from gaugefix.groups.su import SU
from gaugefix.jobs.measuring.quantity import Quantity
from gaugefix.jobs.measuring.study import Study
from gaugefix.lattice.grid import Traffic
from gaugefix.observables.fixed_field import FixedField, require_symmetric_operator
from gaugefix.solver.preconditioners import laplacian_preconditioner


class OfTheOperator(Quantity):
    """A quantity that takes solves with the Faddeev–Popov operator."""

    def identity(self, study: Study) -> dict[str, Any]:
        require_symmetric_operator(study.condition)
        return super().identity(study)

    def traffic(self, condition: Condition, extents: Sequence[int]) -> Traffic:
        kind = laplacian_preconditioner(self.request.preconditioner, condition, extents)
        return kind.traffic(condition, extents)


class Eigenvalues(OfTheOperator):
    """They tell Gribov copies apart, so no mean is taken and every copy is measured."""

    name = "eigenvalue"
    is_pooled = False

    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        name, count = self.request.preconditioner, self.request.count or 1
        return room_for_solves(name, extents, comm, count, with_ghost=False)

    def _eigenvalues(self, fixed: FixedField) -> list[float]:
        request = self.request
        operator = fixed.operator(inverse_for(request.preconditioner, fixed))
        return [
            *map(float, operator.lowest_eigenvalues(request.count or 1, request.max_iterations))
        ]
