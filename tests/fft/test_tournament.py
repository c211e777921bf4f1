import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gaugefix.fft.transpose.tournament import BlockDistribution, Tournament

seeded = settings(derandomize=True, deadline=None, database=None)


@st.composite
def tournaments(draw, most_ranks):
    ranks = draw(st.integers(1, most_ranks))
    extents = st.integers(1, 6 * ranks)
    return Tournament(draw(extents), draw(extents), ranks)


def overwrites_unsent(tournament, rank, partners):
    """Play one rank's rounds on a buffer that marks what has yet to leave."""
    held = tournament.rows.count(rank) * tournament.columns.total
    unsent = bytearray(b"\1" * held)
    for partner in partners:
        leaving = tournament.outgoing(rank, partner)
        unsent[leaving] = bytes(leaving.stop - leaving.start)
        if 1 in unsent[tournament.incoming(rank, partner)]:
            return True
    assert unsent == bytes(held)
    return False


def assert_safe(tournament, ranks):
    for rank in ranks:
        assert not overwrites_unsent(tournament, rank, tournament.partners(rank))


@settings(seeded, max_examples=50)
@given(st.integers(1, 10_000), st.integers(1, 4096))
def test_shares_are_full_until_the_items_run_out(total, ranks):
    shares = BlockDistribution(total, ranks)
    counts = [shares.count(rank) for rank in range(ranks)]
    last = shares.last_holder
    assert counts[:last] == [-(-total // ranks)] * last
    assert counts[last] > 0 == sum(counts[last + 1 :])
    items = range(total)
    assert [n for rank in range(ranks) for n in items[shares.of(rank)]] == list(items)


@settings(seeded, max_examples=12)
@given(tournaments(200))
@example(Tournament(12_000, 9_001, 4096))
@example(Tournament(1_000, 1_501, 511))
def test_every_pair_meets_once_in_as_many_rounds_as_ranks(tournament):
    everyone = np.arange(tournament.ranks, dtype=np.int16)
    table = np.empty((tournament.ranks, tournament.ranks), np.int16)
    for rank in range(tournament.ranks):
        table[rank] = tournament.partners(rank)
    assert (np.sort(table) == everyone).all()
    for partners in table.T.copy():
        assert (partners[partners] == everyone).all()


@pytest.mark.parametrize("ranks", range(1, 9))
def test_nothing_unsent_is_overwritten_in_any_small_matrix(ranks):
    for rows in range(1, 3 * ranks + 2):
        for columns in range(1, 3 * ranks + 2):
            assert_safe(Tournament(rows, columns, ranks), range(ranks))


@settings(seeded, max_examples=20)
@given(tournaments(4096))
@example(Tournament(12_286, 8_192, 4096))
@example(Tournament(8_189, 12_285, 4095))
def test_large_jobs_are_symmetric_and_overwrite_nothing_unsent(tournament):
    # Shares change only at the last holders, so these ranks stand for all the others.
    edges = 0, tournament.rows.last_holder, tournament.columns.last_holder
    ranks = {(edge + step) % tournament.ranks for edge in edges for step in (-1, 0, 1)}
    assert_safe(tournament, ranks)
    for rank in ranks:
        partners = tournament.partners(rank)
        assert sorted(partners) == list(range(tournament.ranks))
        for turn in (0, rank, -1):
            assert tournament.partners(partners[turn])[turn] == rank


@pytest.mark.parametrize(("rows", "columns", "falling"), [(10, 12, True), (12, 10, False)])
def test_the_opposite_order_would_overwrite(rows, columns, falling):
    tournament = Tournament(rows, columns, 4)
    assert (tournament.leader, tournament.falling) == (3, falling)
    assert overwrites_unsent(tournament, 3, tournament.partners(3)[::-1])
