"""The public calls, made collectively."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix.lattice.memory import require_memory

import ranks
import reference

EXTENTS = (4, 4, 4, 8)


def whole_workflow(comm, folder):
    links = gf.load(folder / "in", comm)
    lattice = links.lattice
    result = gf.fix(links.to_numpy(), "landau", lattice=lattice, threads=1 + comm.rank)
    result.links.save(folder / "fixed", format="ildg")
    result.transform.save(folder / "g")
    g = gf.load_transform(folder / "g", comm, lattice.ranks)
    assert_array_equal(g.to_numpy(), result.transform.to_numpy())
    assert_allclose(g.apply(links.to_numpy()).to_numpy(), result.links.to_numpy(), atol=1e-14)
    fixed = gf.load(folder / "fixed", comm)
    assert gf.verify(fixed, original=links.to_numpy(), transform=g.to_numpy()).ok
    assert gf.fix(links, "landau", start=g.to_numpy(), tolerance=1e-12).iterations == 0
    return gf.info(folder / "fixed", comm), result.flops


def test_loading_fixing_saving_and_verifying(tmp_path):
    before = reference.warm_links(EXTENTS, seed=3)
    gf.GaugeField(before).save(tmp_path / "in")
    first, second = ranks.run(2, whole_workflow, tmp_path)
    assert first == second
    after, g = gf.load(tmp_path / "fixed").to_numpy(), gf.load_transform(tmp_path / "g").to_numpy()
    assert first[0].landau_theta == pytest.approx(reference.theta(after), rel=1e-6, abs=0)
    assert reference.theta(after) < 1e-14 < reference.theta(before)
    assert_allclose(after, reference.rotate(before, g), rtol=0, atol=1e-12)


STARTS = [
    ((4, 4, 4, 2), (1, 1, 1, 3), {"kind": "random", "seed": 7}),  # one rank owns nothing
    (EXTENTS, (3, 1, 1, 1), {"kind": "random", "seed": 7}),
    (EXTENTS, (1, 1, 1, 3), {"beta": 6.0, "sweeps": 2, "seed": 7}),
]


def generated(comm, folder):
    for number, (extents, grid, recipe) in enumerate(STARTS):
        field = gf.generate(extents, comm=comm, ranks=grid, **recipe)
        field.save(folder / str(number))
        back = gf.load(folder / str(number), comm, grid)
        assert_array_equal(back.to_numpy(), field.to_numpy())


def test_a_seed_gives_the_same_file_on_any_number_of_ranks(tmp_path):
    ranks.run(3, generated, tmp_path)
    for number, (extents, _, recipe) in enumerate(STARTS):
        gf.generate(extents, **recipe).save(tmp_path / "serial", overwrite=True)
        assert (tmp_path / str(number)).read_bytes() == (tmp_path / "serial").read_bytes(), recipe


def mistakes(comm, folder):
    lattice, odd = gf.Lattice(EXTENTS, comm, (1, 1, 1, 2)), comm.rank == 1
    array = np.zeros((4, *lattice.local_shape, 3, 3), complex) + np.eye(3)
    field = gf.GaugeField(array, lattice=lattice)
    other = gf.Lattice(EXTENTS, comm, (1, 1, 2, 1))
    g = gf.Transform(np.zeros((*other.local_shape, 3, 3)), lattice=other)
    calls = {
        "rank 1's part": lambda: gf.GaugeField(array[:, odd:], lattice=lattice),
        "`tolerance` is 1e-14 on rank 0": lambda: gf.fix(
            field, "landau", tolerance=1e-9 if odd else 1e-14
        ),
        "the gauge is": lambda: gf.fix(field, "coulomb" if odd else "landau"),
        "`start` is": lambda: gf.fix(field, "landau", start=array[0] if odd else None),
        "`method`": lambda: gf.fix(field, "landau", method="guess" if odd else "lbfgs"),
        "`threads`": lambda: gf.fix(field, "landau", threads=0 if odd else None),
        "the output is": lambda: field.save(folder / str(comm.rank)),
        "`format` is": lambda: field.save(folder / "out", format="ildg" if odd else None),
        "the file is": lambda: gf.load(folder / str(comm.rank), comm),
        "`seed` is": lambda: gf.generate(EXTENTS, "random", seed=comm.rank, comm=comm),
        "`gauge` is": lambda: gf.verify(field, "landau" if odd else None),
        "split over the ranks 1.1.2.1": lambda: g.apply(field),
    }
    for words, call in calls.items():
        with pytest.raises(gf.GaugefixError, match=words):
            call()

    with mock.patch("psutil.virtual_memory", return_value=SimpleNamespace(available=10**8)):
        require_memory(4 * 10**7, "fixing", lattice.comm)
        with pytest.raises(gf.ResourceError, match=r"0\.12 GB of memory for the 2 ranks of one"):
            require_memory(6 * 10**7, "fixing", lattice.comm)


def test_a_mistake_on_one_rank_is_raised_on_all(tmp_path):
    ranks.run(2, mistakes, tmp_path)
    assert not list(tmp_path.iterdir())
