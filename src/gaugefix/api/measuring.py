"""Gluon and ghost propagators, and the Faddeev–Popov operator's lowest modes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from gaugefix.api.field import GaugeField, as_field
from gaugefix.api.held import matrices_of
from gaugefix.api.lambdas import gauge_for, with_lambda
from gaugefix.api.propagator import Propagator, propagator_of
from gaugefix.comm.communicator import Communicator
from gaugefix.conditions.choosing import time_axis_for
from gaugefix.conditions.landau import Landau
from gaugefix.groups.su import SU
from gaugefix.kernels.backend import Backend, Floats
from gaugefix.kernels.gpu_calls import leaves_the_gpu_as_it_was
from gaugefix.kernels.sums import WORDS
from gaugefix.lattice.backends import backend_for, require_room
from gaugefix.lattice.geometry import axis_names
from gaugefix.linalg import eigenmodes
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.observables import faddeev_popov, ghost, ghost_solver, gluon, spectra
from gaugefix.observables.fixed_field import FixedField, conditions_to_measure_in
from gaugefix.options import FROM_ONE, require_number
from gaugefix.solver.preconditioners import laplacian_preconditioner
from gaugefix.solver.record import claim_in, tolerance_meant

MAX_ITERATIONS = 10_000


@leaves_the_gpu_as_it_was
def gluon_propagator(
    links: GaugeField | ArrayLike,
    gauge: str | None = None,
    *,
    polarisation: str = gluon.TRANSVERSE,
    time_axis: str | int | None = None,
    anisotropy: float | None = None,
    lambda_: ArrayLike | None = None,
    tolerance: float | None = None,
    allow_unfixed: bool = False,
    device: str | None = None,
    threads: int | None = None,
) -> Propagator:
    """D(p) at every momentum: at equal times in Coulomb gauge, and otherwise over all axes.

    `polarisation` is "transverse", "longitudinal", "electric", "magnetic" or "temporal". A field
    that was fixed to a Λ of your own needs it again, as `lambda_`.

    The gauge, its axis and anisotropy, and the tolerance default to those recorded with the field.
    Without a record, they are the gauge that the field is in, and 1e-14. A field whose θ is above
    the tolerance raises `FieldError`, unless `allow_unfixed`. Collective over the field's lattice.
    """
    meant = {"gauge": gauge, "time_axis": time_axis, "anisotropy": anisotropy}
    field, backend = placed(links, device, threads)
    with field.lattice.comm.together(polarisation=polarisation):
        gluon.require_polarisation(polarisation, None)
    room = spectra.bytes_per_site
    fixed = as_fixed(field, backend, room, meant, tolerance, allow_unfixed, lambda_)
    (rows,) = gluon.gluon(fixed, [polarisation])
    return propagator_of(
        "gluon", field.extents, fixed.condition, fixed.theta, *rows, polarisation=polarisation
    )


@leaves_the_gpu_as_it_was
def ghost_propagator(
    links: GaugeField | ArrayLike,
    gauge: str | None = None,
    *,
    momenta: ArrayLike | None = None,
    all_equivalent: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    preconditioner: str | None = None,
    time_axis: str | int | None = None,
    anisotropy: float | None = None,
    tolerance: float | None = None,
    allow_unfixed: bool = False,
    device: str | None = None,
    threads: int | None = None,
) -> Propagator:
    """G(p) at `momenta`, which are rows such as (k_x, k_y, k_z, k_t), at 2(N² − 1) solves each.

    The default runs from the lowest momentum up the diagonal. Those that are equivalent are
    averaged, and `all_equivalent` adds the rest of their classes. A solve that meets negative
    curvature, or does not end, raises `ConvergenceError`. Otherwise as `gluon_propagator`.
    """
    meant = {"gauge": gauge, "time_axis": time_axis, "anisotropy": anisotropy}
    field, backend = placed(links, device, threads)
    room = room_for_solves(preconditioner, field.extents, field.lattice.comm)
    fixed = as_fixed(field, backend, room, meant, tolerance, allow_unfixed)
    inverse = inverse_for(preconditioner, fixed)
    rows = ghost.ghost(fixed, inverse, max_iterations, momenta, all_equivalent)
    return propagator_of("ghost", field.extents, fixed.condition, fixed.theta, *rows)


@leaves_the_gpu_as_it_was
def faddeev_popov_eigenvalue(
    links: GaugeField | ArrayLike,
    gauge: str | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
    preconditioner: str | None = None,
    time_axis: str | int | None = None,
    anisotropy: float | None = None,
    tolerance: float | None = None,
    allow_unfixed: bool = False,
    device: str | None = None,
    threads: int | None = None,
) -> float:
    """The lowest one without the constant modes: positive at a maximum of F, negative at a saddle.

    In Coulomb gauge it is the least over the slices. The options are `gluon_propagator`'s.
    """
    meant = {"gauge": gauge, "time_axis": time_axis, "anisotropy": anisotropy}
    field, backend = placed(links, device, threads)
    room = room_for_solves(preconditioner, field.extents, field.lattice.comm, with_ghost=False)
    fixed = as_fixed(field, backend, room, meant, tolerance, allow_unfixed)
    return fixed.operator(inverse_for(preconditioner, fixed)).lowest_eigenvalue(max_iterations)


class Modes(NamedTuple):
    """Eigenvalues of the Faddeev–Popov operator, rising, and their vectors."""

    values: Floats
    vectors: Floats  # [k, t, z, y, x, a]


@leaves_the_gpu_as_it_was
def faddeev_popov_modes(
    links: GaugeField | ArrayLike,
    count: int,
    gauge: str | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
    preconditioner: str | None = None,
    time_axis: str | int | None = None,
    anisotropy: float | None = None,
    tolerance: float | None = None,
    allow_unfixed: bool = False,
    device: str | None = None,
    threads: int | None = None,
) -> Modes:
    """The `count` lowest eigenvalues, each as often as it occurs, and their orthonormal vectors.

    The vectors are a NumPy array `[k, t, z, y, x, a]` of this rank's sites, with the components
    ω^a in Gell-Mann's order. In Coulomb gauge they are the lowest over all slices, and each is zero
    outside its own slice. `max_iterations` is for each mode. Otherwise as `gluon_propagator`.
    """
    meant = {"gauge": gauge, "time_axis": time_axis, "anisotropy": anisotropy}
    field, backend = placed(links, device, threads)
    solving = room_for_solves(
        preconditioner, field.extents, field.lattice.comm, count, with_ghost=False
    )

    def room(group: SU) -> int:
        return solving(group) + 8 * group.generators * int(count)

    fixed = as_fixed(field, backend, room, meant, tolerance, allow_unfixed)
    operator = fixed.operator(inverse_for(preconditioner, fixed))
    return Modes(*operator.lowest_modes(count, max_iterations))


def placed(
    links: GaugeField | ArrayLike, device: str | None, threads: int | None
) -> tuple[GaugeField, Backend]:
    field = as_field(links)
    return field, backend_for(field.lattice.comm, threads, device, matrices_of(field))


def require_room_to_measure(field: GaugeField, backend: Backend, bytes_per_site: int) -> None:
    """Beside these, the links need room if they lie on another device. Collective."""
    lattice, moved = field.lattice, field.device != backend.device_type
    needed = bytes_per_site + moved * len(lattice.extents) * SU(field.colours).matrix_bytes
    require_room(backend, lattice.comm, "measuring it", needed * lattice.local_volume)


def room_for_solves(
    preconditioner: str | None,
    extents: Sequence[int],
    comm: Communicator,
    count: int = 1,
    with_ghost: bool = True,
) -> Callable[[SU], int]:
    """The `room` for `count` eigenvalues and the ghost, with a valid preconditioner. Collective."""
    with comm.together(preconditioner=preconditioner, count=count):
        require_number("count", count, int, FROM_ONE)
        # The gauge is not known yet, and no other one's default takes more.
        kind = laplacian_preconditioner(
            preconditioner, Landau(axes=axis_names(len(extents))), extents
        )

    # The most that a rank can have of a time slice, whichever grid is chosen.
    sites_in_a_slice = max(math.prod(extents) // max(extents[-1], comm.size), 1)

    def room(group: SU) -> int:
        modes = eigenmodes.bytes_per_site(group.generators, int(count))
        vectors = max(modes, ghost_solver.bytes_per_site(group)) if with_ghost else modes
        operator = faddeev_popov.bytes_in_mixed_precision(group, len(extents))
        sums = faddeev_popov.SUMS_PER_SLICE + with_ghost * ghost_solver.sums_per_slice(group)
        tables = 8 * WORDS * sums // sites_in_a_slice
        return vectors + operator + kind.bytes_per_site(group) + tables

    return room


def inverse_for(preconditioner: str | None, fixed: FixedField) -> InverseMaker:
    extents = fixed.layout.lattice.extents
    return laplacian_preconditioner(preconditioner, fixed.condition, extents).inverse


def as_fixed(
    field: GaugeField,
    backend: Backend,
    room: Callable[[SU], int],
    gauge: Mapping[str, Any],
    tolerance: float | None,
    allow_unfixed: bool,
    lambda_: ArrayLike | None = None,
) -> FixedField:
    """Admit a field to a measurement that needs `room(group)` bytes a site. Collective.

    `gauge` holds the gauge's name and options. Each None is left to the record, and then the links.
    """
    lattice, comm = field.lattice, field.lattice.comm
    comm.require_same({**gauge, "tolerance": tolerance, "allow_unfixed": allow_unfixed})
    group, axes = SU(field.colours), lattice.axis_names
    claim = comm.broadcast(claim_in(field.metadata.fixing, group, axes))
    tolerance = tolerance_meant(tolerance, claim)
    gauge = {**gauge, "gauge": gauge_for(gauge["gauge"], lambda_)}
    meant = conditions_to_measure_in(claim.condition if claim else None, group, axes, **gauge)
    conditions = [with_lambda(condition, lambda_, lattice) for condition in meant]
    require_room_to_measure(field, backend, room(group) + conditions[0].bytes_per_site)
    matrices = matrices_of(field, backend)
    fixed = FixedField.of(
        lattice, backend, matrices, field.boundaries, conditions, tolerance, allow_unfixed
    )
    time_axis_for(fixed.condition.name, gauge["time_axis"], axes)
    return fixed
