"""The memory that a task asks for, and that `predict` reports, against the real peak."""

from functools import cache

import pytest

import gaugefix as gf
from gaugefix import cli
from gaugefix.formats import checkpoint, sites
from gaugefix.lattice import streaming
from gaugefix.lattice.links import Storage
from gaugefix.performance import prediction
from gaugefix.performance.prediction.iteration import PROCESS_BYTES
from gaugefix.performance.prediction.speeds import built_in_speeds
from gaugefix.solver.task import Task

import reference
from peaks import peak_of

# Large enough that what does not grow with the lattice is a few bytes a site.
FOUR, THREE, TWO = (8, 16, 16, 16), (32, 32, 32), (512, 64)
BRIEFLY = {"tolerance": 0, "max_iterations": 1}


@cache
def field(colours, extents):
    return gf.GaugeField(reference.warm_links(extents, seed=1, colours=colours))


def peak_bytes(links, gauge, **options):
    return peak_of(lambda: gf.fix(links, gauge, **options))


def peak_in_place(links, gauge, **options):
    copies = [links.to_numpy().copy() for _ in range(2)]
    return peak_of(lambda: gf.fix(copies[-1], gauge, out=copies.pop(), **options))


def asked_for(links, gauge, out=None, checkpoint=False, **options):
    axes, storage = links.lattice.axis_names, Storage(64, links.colours, links.colours)
    task = Task.named(gauge, axes, **options).for_field(axes, storage)
    return task.bytes_per_site(float(out is None), checkpoint) * links.lattice.volume


@pytest.mark.parametrize(
    ("colours", "extents", "gauge", "options"),
    [
        (3, FOUR, "coulomb", {"snapshots": (1e-3, 1e-6)}),
        (3, FOUR, "landau", {"copies": 2, **BRIEFLY}),
        (3, FOUR, "temporal", {}),
        (2, TWO, "landau", {"centre_flips": True, "copies": 2, **BRIEFLY}),
        (2, THREE, "landau", {"method": "steepest-descent", "precision": "double", **BRIEFLY}),
        (2, TWO, "landau", {"method": "stochastic-relaxation", **BRIEFLY}),
        (4, TWO, "landau", {"anneal_sweeps": 1, **BRIEFLY}),
    ],
)
def test_a_task_asks_for_a_little_more_than_its_peak(colours, extents, gauge, options):
    links = field(colours, extents)
    asked = asked_for(links, gauge, **options)
    assert 0.75 * asked < peak_bytes(links, gauge, **options) <= asked


def test_a_task_has_room_to_save_a_checkpoint_beside_its_largest_stage(tmp_path, monkeypatch):
    saved = []  # the writer is left out, since its buffers do not grow with the lattice
    monkeypatch.setattr(checkpoint, "write", lambda *arguments, **_: saved.append(arguments[0]))
    links, options = field(3, FOUR), {"precision": "double", **BRIEFLY}
    peak = peak_bytes(links, "landau", checkpoint=tmp_path / "g", checkpoint_every=1e-9, **options)
    assert len(saved) > 2
    assert 0.95 < peak / asked_for(links, "landau", checkpoint=True, **options) <= 1


@pytest.mark.parametrize(("colours", "extents"), [(3, FOUR), (2, THREE)])
def test_predict_gives_the_input_and_a_little_more_than_the_peak(colours, extents):
    links, split = field(colours, extents), prediction.default_grid(extents, 1, "landau", colours)
    found = prediction.predict(split, prediction.Cluster(1, 1), built_in_speeds(split))
    predicted = found.bytes_per_rank - PROCESS_BYTES
    peak = peak_in_place(links, "landau")
    assert 0.9 * predicted < links.to_numpy().nbytes + peak <= predicted


@pytest.mark.parametrize("gauge", ["landau", "coulomb"])
def test_fixing_in_place_takes_under_600_bytes_a_site(gauge):
    links = field(3, FOUR)
    asked = asked_for(links, gauge, out=links)
    assert 0.75 * asked < peak_in_place(links, gauge) <= asked < 600 * links.lattice.volume


def test_a_task_has_room_for_multigrid():
    links, options = field(3, FOUR), {"preconditioner": "multigrid", **BRIEFLY}
    asked = asked_for(links, "landau", out=links, **options)
    assert 0.85 * asked < peak_in_place(links, "landau", **options) <= asked


@pytest.mark.parametrize("flags", ["", "--low-memory"])
def test_predict_gives_a_little_more_than_the_peak_of_the_command(tmp_path, monkeypatch, flags):
    monkeypatch.setattr(streaming, "SLAB_BYTES", 1)
    monkeypatch.setattr(sites, "CHUNK_BYTES", 2**16)
    field(3, FOUR).save(tmp_path / "in")
    line = ["landau", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--overwrite"]
    peak = peak_of(lambda: cli.run([*line, *flags.split()]))
    split = prediction.default_grid(FOUR, 1, "landau")
    found = prediction.predict(split, prediction.Cluster(1, 1), built_in_speeds(split))
    predicted = (found.bytes_with_low_memory if flags else found.bytes_per_rank) - PROCESS_BYTES
    assert 0.9 * predicted < peak <= predicted
