"""The gluon field in momentum space (Mandula and Ogilvie, Phys. Lett. B 185 (1987) 127).

    A_mu^a(p) = Σ_x A_mu^a(x) exp(−ip·(x + mu/2)),

where A_mu(x) = A^a T^a is the traceless part of (U − U†) / 2i, and T^a = λ^a / 2. The half-link
phase changes sign with p_mu → p_mu + 2π, so it matters that −L/2 < k ≤ L/2.
"""

import numpy as np

from gaugefix.fft.plan import Plan
from gaugefix.groups.algebra import Algebra, gell_mann_order
from gaugefix.groups.su import SU
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Array, Field, Site
from gaugefix.kernels.tracer import Scalar
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Links
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.momenta import Integers


def bytes_per_site(group: SU, dimensions: int) -> int:
    """The field and a plan's two buffers, then the phases and tables."""
    return (dimensions + 2) * 16 * group.generators + 64


def in_first_zone(k: Integers, extents: Integers | int) -> Integers:
    """The same momenta modulo L, with −L/2 < k ≤ L/2."""
    return np.asarray(extents // 2 - (extents // 2 - k) % extents)


def generators(colours: int) -> Array:
    """T^a as `[a, N, N]`: half of Pauli's matrices, of Gell-Mann's, and so on in that pattern."""
    basis, indices = np.eye(colours**2 - 1)[gell_mann_order(colours)], range(colours)
    i_lambdas = [Algebra(components.tolist()).matrix for components in basis]
    parts = [[[(m[i, j].re, m[i, j].im) for j in indices] for i in indices] for m in i_lambdas]
    return np.asarray(np.array(parts) @ [-0.5j, 0.5])


def potential_at(
    site: Site, links: Links, mu: int, colours: int, values: Field[list[Scalar]]
) -> None:
    parts = Algebra.of_difference(links[site, mu]).components  # those of −i A^a λ^a
    for a, place in enumerate(gell_mann_order(colours)):
        values[site, a] = [-parts[place], 0.0]


def to_midpoint_at(
    site: Site, phases: Field[list[Scalar]], count: int, values: Field[list[Scalar]]
) -> None:
    phase = Complex(*phases[site])
    for a in range(count):
        value = sum_of_products([Complex(*values[site, a])], [phase])
        values[site, a] = [value.re, value.im]


def gluon_field(fixed: FixedField) -> Array:
    """This rank's part, as `[mu, a, k_t, k_z, k_y, k_x]`. Collective.

    Only the fixed directions are transformed.
    """
    fixed.momenta()  # refuse a boundary that leaves none
    layout, group, transformed = fixed.layout, fixed.condition.group, fixed.condition.directions
    lattice, backend, count = layout.lattice, layout.backend, group.generators
    field = backend.zeros((len(lattice.extents), count, *lattice.local_shape), np.complex128)
    components = [layout.natural(field[mu], Lists(2)) for mu in lattice.directions]
    for mu, values in enumerate(components):
        layout.bind(potential_at, fixed.links, mu, group.colours, values)()
    # One plan would take the shared axes last, and so its rounding would depend on the grid.
    for axis in transformed:
        plan = Plan(lattice, count, axes=axis, threads=backend.threads)
        for mu in lattice.directions:
            plan.forward(field[mu], out=field[mu])
    for mu in transformed:
        layout.bind(to_midpoint_at, _half_link_phases(layout, mu), count, components[mu])()
    backend.wait()
    return field


def _half_link_phases(layout: Layout, mu: int) -> Field[list[Scalar]]:
    """exp(−i p_mu / 2) at each site of the spectrum."""
    extent = layout.lattice.extents[mu]
    angles = -np.pi * in_first_zone(np.arange(extent), extent) / extent
    phases = layout.blocked(Lists(2), np.float64)
    values = np.zeros(phases.data.shape)
    for part, table in enumerate((np.cos(angles), np.sin(angles))):
        values[: layout.blocks, 0, part] = table[layout.coordinate(mu)]
    fill(phases.data, values)
    return phases
