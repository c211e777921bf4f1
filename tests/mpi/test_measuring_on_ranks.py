import json

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf

import ranks
import reference

EXTENTS = (4, 2, 3, 4)
JOBS = [
    ("landau", (1, 1, 3, 1)),
    ("coulomb", (1, 1, 1, 3)),  # slices split unevenly
    ("coulomb", (1, 3, 1, 1)),  # slices shared, and a rank with nothing
    ("SU(2) in a plane", (1, 3)),
    ("even slices", (1, 3, 1)),  # reduced to one parity, with a rank that has nothing
]


@pytest.fixture(scope="module")
def fields():
    rough = reference.warm_links(EXTENTS, seed=5, spread=0.4)
    found = {gauge: gf.fix(rough, gauge).links.to_numpy() for gauge in ("landau", "coulomb")}
    plane = gf.fix(reference.warm_links((4, 8), seed=5, colours=2), "landau").links.to_numpy()
    slices = gf.fix(reference.warm_links((8, 2, 3), seed=5, colours=2), "coulomb").links.to_numpy()
    return found | {"SU(2) in a plane": plane, "even slices": slices}


def everything(links, name):
    gauge = "coulomb" if name in ("coulomb", "even slices") else "landau"
    values, vectors = gf.faddeev_popov_modes(links, 2, gauge)
    return vectors, [
        *gf.gluon_propagator(links, gauge).values,
        *gf.ghost_propagator(links, gauge, momenta=[(2, 1, 0, 0)[: len(links.extents)]]).values,
        *values,
    ]


def on_each_grid(comm, fields):
    found = []
    for name, grid in JOBS:
        lattice = gf.Lattice(fields[name].shape[-3:0:-1], comm, grid)
        links = gf.GaugeField(fields[name][:, *lattice.local_slices], lattice=lattice)
        found.append((lattice.local_slices, *everything(links, name)))
    return found


def test_ranks_find_the_bits_that_one_process_does(fields):
    alone = {name: everything(gf.GaugeField(links), name) for name, links in fields.items()}
    for found in ranks.run(3, on_each_grid, fields):
        for (name, _), (part, vectors, values) in zip(JOBS, found, strict=True):
            assert values == alone[name][1]
            assert_array_equal(vectors, alone[name][0][:, *part])


def test_the_command_writes_once(fields, tmp_path):
    gf.GaugeField(fields["landau"]).save(path := tmp_path / "in")
    outputs = ["-o", tmp_path / "out.json", "--plot", tmp_path / "out.svg"]
    done = ranks.command(3, "measure", "gluon", path, "--ranks", "1.1.3.1", *outputs)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("normalisation") == 1
    names = sorted(entry.name for entry in tmp_path.iterdir())
    assert names == [".out.json.measured", "in", "out.json", "out.svg"]
    values = [point["value"] for point in json.loads(outputs[1].read_text())["points"]]
    assert_allclose(values, gf.gluon_propagator(fields["landau"]).values, rtol=1e-12)
