"""Linear covariant gauge, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.conditions.covariant import Covariant
from gaugefix.groups.su import SU
from gaugefix.solver import with_source
from gaugefix.solver.methods import anderson
from gaugefix.solver.methods.anderson import flow, mixing

import reference
import stops

EXTENTS = (4, 4, 4, 4)
LINKS = reference.warm_links(EXTENTS, seed=1)
GAUGE = {"xi": 0.3, "beta": 6.0}
ROUGH = reference.warm_links((5, 4, 6), seed=1, spread=3, colours=2)
SLIDING = {"seed": 1, **GAUGE}  # on the rough links, no root is near the first Landau copy


@pytest.fixture(scope="module")
def fixed():
    return gf.fix(LINKS, "covariant", **GAUGE)


def assert_solves(result, links, lambda_):
    assert reference.covariant_theta(result.links, lambda_) < 1e-14
    assert_allclose(result.theta, reference.covariant_theta(result.links, lambda_), rtol=1e-5)
    assert_allclose(result.links, reference.rotate(links, result.transform), rtol=0, atol=1e-13)


def own_lambda(rng, size=0.1):
    lambda_ = -1j * size * reference.algebra_matrix(rng.normal(size=(*EXTENTS, 8)))
    return lambda_ - lambda_.mean(axis=(0, 1, 2, 3))


def test_the_divergence_of_a_is_lambda(fixed):
    assert_solves(fixed, LINKS, fixed.lambda_)
    assert reference.theta(fixed.links.to_numpy()) > 0.1
    assert (fixed.gauge, fixed.xi, fixed.beta) == ("covariant", 0.3, 6.0)
    assert_allclose(fixed.functional, reference.functional(fixed.links), rtol=1e-13)


@pytest.mark.parametrize(("extents", "colours"), [((6, 4, 5), 2), ((6, 4), 4)])
def test_other_groups_and_dimensions(extents, colours):
    links = reference.warm_links(extents, seed=2, colours=colours)
    result = gf.fix(links, "covariant", xi=0.5, beta=20.0 * colours)
    assert_solves(result, links, result.lambda_)


def test_lambda_is_gaussian_with_the_variance_xi_g0_squared(fixed):
    lambda_ = fixed.lambda_
    assert lambda_.shape == (*EXTENTS, 3, 3)
    assert_array_equal(lambda_, reference.dagger(lambda_))
    assert_allclose(lambda_.sum(axis=(0, 1, 2, 3)), 0, atol=1e-13)
    gell_mann = -1j * reference.algebra_matrix(np.eye(8))
    components = np.einsum("...ij,aji->...a", lambda_, gell_mann).real.reshape(-1, 8)
    assert_allclose(np.cov(components.T), 0.3 * np.eye(8), atol=0.3 * 4 * np.sqrt(2 / 256))
    assert_allclose(components.var(), 0.3, rtol=4 * np.sqrt(2 / components.size))
    assert_allclose((components**4).mean() / components.var() ** 2, 3, atol=0.4)


def test_lambda_depends_on_the_seed_and_on_the_field(fixed):
    assert_array_equal(gf.fix(LINKS, "covariant", **GAUGE).lambda_, fixed.lambda_)
    another_field = reference.warm_links(EXTENTS, seed=2)
    for links, seed in ((LINKS, 1), (another_field, 0)):
        other = gf.fix(links, "covariant", seed=seed, **GAUGE).lambda_
        assert abs(np.vdot(other, fixed.lambda_)) < 0.1 * np.vdot(other, other).real


def test_a_recorded_key_gives_the_same_lambda_in_every_release(layout_of):
    condition = Covariant(group=SU(3), axes="xyzt", key="0123456789abcdef", **GAUGE)
    lambda_ = condition.laid_out(layout_of(EXTENTS)).source.matrices()
    row = [0.1613539675, -0.0778334240 - 0.2525690058j, 0.4699546521 - 0.1481001197j]
    assert_allclose(lambda_[1, 2, 3, 0, 0], row, rtol=0, atol=1e-9)


def test_xi_zero_is_landau_gauge():
    result = gf.fix(LINKS, "covariant", xi=0)
    assert result.gauge == "landau"
    assert_array_equal(result.links, gf.fix(LINKS, "landau").links)


def test_a_lambda_of_ones_own(rng):
    lambda_ = own_lambda(rng)
    result = gf.fix(LINKS, "covariant", lambda_=lambda_)
    assert_solves(result, LINKS, lambda_)
    assert gf.verify(result.links, lambda_=lambda_).converged
    assert not gf.verify(result.links, lambda_=own_lambda(rng)).converged
    with pytest.raises(gf.SettingsError, match="Λ of your own"):
        gf.verify(result.links)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: 1j * x, "Hermitian and traceless"),
        (lambda x: x + 0.1 * np.eye(3), "Hermitian and traceless"),
        (lambda x: x + 0.1 * np.diag([1, -1, 0]), "must sum to zero"),
        (lambda x: x * np.nan, "not finite"),
        (lambda x: x[..., :2, :2], "2×2 matrices"),
        (lambda x: x[:2], "Λ"),
    ],
)
def test_a_bad_lambda_is_refused(rng, spoil, words):
    with pytest.raises(gf.FieldError, match=words):
        gf.fix(LINKS, "covariant", lambda_=spoil(own_lambda(rng)))


@pytest.mark.parametrize(
    ("gauge", "options", "words"),
    [
        ("covariant", {"beta": 6.0}, "needs `?xi"),
        ("covariant", {"xi": 0.5}, "records no β"),
        ("covariant", {"xi": -1, "beta": 6.0}, "xi"),
        ("covariant", {"xi": 1e308, "beta": 6.0}, "too large"),
        ("covariant", {"method": "overrelaxation", **GAUGE}, "overrelaxation"),
        ("covariant", {"anneal": (1.0, 0.1), **GAUGE}, "anneal"),
        ("landau", {"xi": 0.5}, "xi"),
        ("landau", {"method": "anderson"}, "saddle"),
    ],
)
def test_bad_settings_are_refused(gauge, options, words):
    with pytest.raises(gf.SettingsError, match=words):
        gf.fix(LINKS, gauge, **options)


def test_an_impossible_lambda_is_refused_before_any_iteration():
    steps = []
    with pytest.raises(gf.ConvergenceError, match="no solution exists"):
        gf.fix(LINKS, "covariant", xi=100, beta=6.0, progress=steps.append)
    assert not steps


def test_it_starts_again_until_the_iterations_run_out(monkeypatch):
    monkeypatch.setattr(anderson.Anderson, "patience", 200)
    with pytest.raises(gf.ConvergenceError, match=r"after 1500 iterations from \d starts.*smaller"):
        gf.fix(LINKS, "covariant", xi=12, beta=6.0, max_iterations=1500)


@pytest.mark.parametrize("preconditioner", ["none", "multigrid"])
def test_other_preconditioners(fixed, preconditioner):
    result = gf.fix(LINKS, "covariant", preconditioner=preconditioner, **GAUGE)
    assert_solves(result, LINKS, fixed.lambda_)


def test_the_flow_shortens_steps_that_overshoot(fixed, monkeypatch):
    monkeypatch.setattr(flow, "ALPHA", 4 * flow.ALPHA)
    result = gf.fix(LINKS, "covariant", **GAUGE)
    assert_solves(result, LINKS, fixed.lambda_)
    assert result.restarts == 0


def test_a_rotation_finds_a_root_where_the_flow_slides_for_ever(monkeypatch):
    result = gf.fix(ROUGH, "covariant", max_iterations=1000, **SLIDING)
    assert_solves(result, ROUGH, result.lambda_)
    monkeypatch.setattr(anderson, "_LARGEST_ROTATION", 0)
    with pytest.raises(gf.ConvergenceError):
        gf.fix(ROUGH, "covariant", max_iterations=1000, **SLIDING)


def test_the_torque_is_the_derivative_of_the_work(monkeypatch):
    """So a hundredth of the rotation undoes a hundredth of the work."""
    found, flow_once = [], anderson.Anderson._flow

    def rotating_once(self):
        if self._idle == 40 and not found:
            before = self._launches.flow.measure()[0, 2:]
            self._omega.data[:] = 0.01 * flow.rotation(before, trust=1)
            self._launches.rotation()
            found.append(self._launches.flow.measure()[0, 2] / before[0])
        return flow_once(self)

    monkeypatch.setattr(anderson.Anderson, "_flow", rotating_once)
    gf.fix(ROUGH, "covariant", tolerance=0, max_iterations=300, **SLIDING)
    assert_allclose(1 - found[0], 0.01, rtol=0.05)


def test_a_large_lambda_does_not_make_the_flow_spiral_out():
    result = gf.fix(LINKS, "covariant", xi=5.0, beta=6.0, max_iterations=300)
    assert_solves(result, LINKS, result.lambda_)


def test_a_restart_keeps_lambda(fixed, monkeypatch):
    iterate, first = anderson.Anderson.iterate, []

    def stuck_at_first(self, active, leeway):
        first[:] = first or [self]
        return [self._measure()] if self is first[0] else iterate(self, active, leeway)

    monkeypatch.setattr(anderson.Anderson, "iterate", stuck_at_first)
    result = gf.fix(LINKS, "covariant", **GAUGE)
    assert (fixed.restarts, result.restarts) == (0, 1)
    assert_solves(result, LINKS, fixed.lambda_)


def test_mixing_solves_a_linear_problem_that_has_no_maximum(rng):
    """In n dimensions it is exact after n steps, whatever the signs of the eigenvalues."""
    n = mixing.DEPTH - 2
    jacobian = np.diag([1.0, 0.5, -0.4, 2.0]) + 0.1 * rng.normal(size=(n, n))
    points = [rng.normal(size=n)]
    for _ in range(n + 2):
        x = np.array(points[::-1])
        r = -x @ jacobian.T
        on_z, on_steps = mixing.weights(r @ r.T)
        points.append(x[0] + on_z @ r + on_steps @ (x[:-1] - x[1:]))
    assert np.linalg.norm(points[-1]) < 1e-4 * np.linalg.norm(points[0])


@stops.mixing_and_rotating()
def test_a_run_resumes_with_the_same_bits(tmp_path):
    path = tmp_path / "saved"
    whole, saves = stops.with_every_checkpoint(ROUGH, "covariant", path, **SLIDING)
    assert_solves(whole, ROUGH, whole.lambda_)
    turns = [stops.facts_of(saved)["numbers"].get("method mixing") for saved in saves]
    assert {str(turn) for turn in turns} >= {"None", "[[False]]", "[[True]]"}
    for saved in saves[:: 1 + len(saves) // 12]:
        path.write_bytes(saved)
        resumed = gf.fix(ROUGH, "covariant", checkpoint=path, **SLIDING)
        assert stops.bits_of(resumed) == stops.bits_of(whole)
    path.write_bytes(saves[-2])
    with pytest.raises(gf.InputError, match="xi"):
        gf.fix(ROUGH, "covariant", checkpoint=path, **SLIDING | {"xi": 0.2})


def test_a_set_number_of_iterations_may_end_within_the_approach(tmp_path):
    few = {"tolerance": 0, "max_iterations": 5, **GAUGE}
    saving = gf.fix(LINKS, "covariant", checkpoint=tmp_path / "saved", **few)
    assert_array_equal(saving.links, gf.fix(LINKS, "covariant", **few).links)


@pytest.fixture
def early_starts_stall(monkeypatch):
    """Copy n then takes n + 1 restarts."""
    solve = with_source.RunWithSource._solve

    def stalling(self, ascent, solver):
        solve(self, ascent, solver)
        solver.stalled |= ascent.approached and ascent.restarts <= len(self.state.copies)

    monkeypatch.setattr(with_source.RunWithSource, "_solve", stalling)


@pytest.mark.usefixtures("early_starts_stall")
def test_the_restarts_are_those_of_the_kept_copy():
    results = [gf.fix(LINKS, "covariant", copies=2, keep=x, **GAUGE) for x in ("best", "worst")]
    assert {(*result.kept, result.restarts) for result in results} == {(0, 1), (1, 2)}


@pytest.mark.usefixtures("early_starts_stall")
def test_a_run_resumes_within_a_restart(tmp_path):
    path, options = tmp_path / "saved", {"snapshots": [1e-6], **GAUGE}
    whole, saves = stops.with_every_checkpoint(LINKS, "covariant", path, **options)
    ascents = [stops.facts_of(saved)["tracks"].get("present", {}) for saved in saves]
    kinds = [(x.get("restarts", 0), x.get("approached", False)) for x in ascents]
    assert set(kinds) == {(0, False), (0, True), (1, False), (1, True)}
    first, last = (dict(zip(kinds[::way], saves[::way], strict=True)) for way in (-1, 1))
    for saved in (*first.values(), *last.values()):
        path.write_bytes(saved)
        resumed = gf.fix(LINKS, "covariant", checkpoint=path, **options)
        assert (stops.bits_of(resumed), resumed.restarts) == (stops.bits_of(whole), 1)


def test_copies_and_snapshots_share_one_lambda(fixed):
    result = gf.fix(LINKS, "covariant", copies=2, snapshots=[1e-6], **GAUGE)
    assert_solves(result, LINKS, fixed.lambda_)
    assert (len(result.copies), result.distinct_copies) == (2, ())
    (snapshot,) = result.snapshots
    early = reference.rotate(LINKS, snapshot.transform)
    assert 1e-9 < reference.covariant_theta(early, fixed.lambda_) <= 1e-6


def test_a_plan_draws_anew_for_each_field(fixed):
    other = reference.warm_links(EXTENTS, seed=2)
    with gf.Plan(EXTENTS, "covariant", **GAUGE) as plan:
        first, second = plan(other), plan(LINKS)
    assert_solves(first, other, first.lambda_)
    assert_array_equal(second.links, fixed.links)
