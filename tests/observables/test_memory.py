"""The memory that measuring and the search for a saddle point ask for, against their peaks."""

import tracemalloc
from functools import partial

import pytest

import gaugefix as gf
from gaugefix.api.measuring import room_for_solves
from gaugefix.groups.su import SU
from gaugefix.observables import spectra
from gaugefix.solver import stationary

import reference
from peaks import peak_of

EXTENTS = (128, 128)  # large enough that what does not grow with the lattice hardly counts


@pytest.mark.parametrize("colours", [2, 3])
@pytest.mark.parametrize("extents", [(1024, 16), (64, 256)])  # each slice has its tables of sums
def test_measuring_asks_for_more_than_its_peak(colours, extents):
    links = gf.GaugeField(reference.unit_links(extents, colours))
    solving = partial(room_for_solves, None, extents, links.lattice.comm)
    for call, room, least in [
        (gf.gluon_propagator, spectra.bytes_per_site, 0.3),  # one process's FFT needs no buffers
        (gf.faddeev_popov_eigenvalue, solving(with_ghost=False), 0.6),
        (partial(gf.ghost_propagator, momenta=(0, 1)), solving(), 0.65),
    ]:
        asked = room(SU(colours)) * links.lattice.volume
        assert least * asked < peak_of(lambda call=call: call(links, "landau")) <= asked


@pytest.mark.parametrize("colours", [2, 3])
def test_the_search_for_a_saddle_asks_for_a_little_more_than_it_adds(colours, monkeypatch):
    links, seen = gf.GaugeField(reference.unit_links(EXTENTS, colours)), {}

    def note_the_request(_backend, _comm, _purpose, needed):
        seen.update(asked=needed, held=tracemalloc.get_traced_memory()[0])

    monkeypatch.setattr(stationary, "require_room", note_the_request)
    peak = peak_of(lambda: gf.fix(links, "landau"))
    assert 0.6 * seen["asked"] < peak - seen["held"] <= seen["asked"]


def test_a_search_that_would_not_fit_is_refused_before_it_allocates(monkeypatch):
    links = gf.GaugeField(reference.unit_links(EXTENTS))
    monkeypatch.setattr("gaugefix.lattice.memory._WORTH_CHECKING", 0)
    enough_to_fix = 700 * links.lattice.volume
    monkeypatch.setattr("gaugefix.lattice.memory.available_memory", lambda: enough_to_fix)
    monkeypatch.setattr(stationary, "working_copy", pytest.fail)
    with pytest.raises(gf.ResourceError, match=r"for a saddle point needs .* GB"):
        gf.fix(links, "landau")
