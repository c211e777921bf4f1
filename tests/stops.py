"""Keep every checkpoint of a run, to resume from those of interest."""

import json
from contextlib import contextmanager
from hashlib import sha256
from unittest import mock

import gaugefix as gf
from gaugefix.io.checkpointing import CheckpointFile
from gaugefix.solver import stages
from gaugefix.solver.methods import anderson

FIXED_POINT, WORKING_COPY, REFINEMENT, AFTER_A_SADDLE, REAL_LINKS, FINISHED = 0, 1, 2, 3, 8, 9


@contextmanager
def fixed_point_on_any_lattice():
    with mock.patch.object(stages, "LEAST_SITES_FOR_FIXED_POINT", 0):
        yield


def with_every_checkpoint(links, gauge, path, **options):
    """The result, and the content of the run's own file after each save."""
    saves, save = [], CheckpointFile.save

    def keeping(self, state, copy=None):
        save(self, state, copy)
        if copy is None:
            saves.append(path.read_bytes())

    with mock.patch.object(CheckpointFile, "save", keeping), mock.patch("os.fsync"):
        return gf.fix(links, gauge, checkpoint=path, checkpoint_every=0, **options), saves


def facts_of(saved):
    return json.loads(saved.split(b"\n", 2)[1])


def places_in(saved):
    """The stages that its systems are in. There are none while annealing."""
    return frozenset(place for (place,) in facts_of(saved)["numbers"].get("place", []))


def one_of_each_kind(saves):
    """The middle one of those with the same copy, attempt and stages."""
    kinds = {}
    for saved in saves:
        facts = facts_of(saved)
        ascent = facts["tracks"]["present"]
        kind = len(facts["copies"]), ascent["attempt"], ascent["tested"], places_in(saved)
        kinds.setdefault(kind, []).append(saved)
    return [alike[len(alike) // 2] for alike in kinds.values()]


def bits_of(result, box=()):
    """All that must not depend on a stop or on the grid, for this box of the lattice."""
    arrays = [result.links.to_numpy()[:, *box], result.transform.to_numpy()[*box]]
    arrays += [snapshot.transform.to_numpy()[*box] for snapshot in result.snapshots]
    return {
        "iterations": result.iterations,
        "copies": [(copy.iterations, copy.slice_functionals) for copy in result.copies],
        "kept": result.kept,
        "snapshots": [snapshot.iteration for snapshot in result.snapshots],
        "last step": (result.history[-1].theta, result.history[-1].functional),
        "fields": [sha256(array.tobytes()).hexdigest() for array in arrays],
    }


@contextmanager
def mixing_and_rotating():
    """Fail unless covariant gauge's method mixes and rotates within this block."""
    rotation = anderson.launches.Launches.rotation.func
    with (
        mock.patch.object(anderson.mixing, "weights", wraps=anderson.mixing.weights) as mixed,
        mock.patch.object(anderson.launches.Launches.rotation, "func", wraps=rotation) as rotated,
    ):
        yield
    assert mixed.called
    assert rotated.called
