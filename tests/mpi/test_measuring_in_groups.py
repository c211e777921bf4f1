"""`gaugefix measure --groups`."""

from pathlib import Path

import gaugefix as gf
from gaugefix import cli

import ranks
import reference

LINE = "measure gluon a b unfixed c d"


def in_groups(comm):
    lines = [f"{LINE} --groups 2 -o groups.csv", f"{LINE} --groups 3 -o groups.csv"]
    return [cli.run(line.split()) for line in (*lines, "measure gluon a b c d --groups 2")]


def with_saved_lambdas(comm, line):
    return [cli.run(f"{line} {more}".split()) for more in ("-o split.csv", "-o g.csv --groups 2")]


def test_each_rank_reads_its_part_of_a_saved_lambda(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        gf.GaugeField(reference.warm_links((5, 4, 6), seed, colours=2)).save(name)
    fixing = "covariant a b --xi 0.5 --beta 20 --output-dir out --format npy --save-lambda saved"
    line = "measure gluon out/a out/b --lambda saved"
    assert cli.run(fixing.split()) == cli.run(f"{line} -o alone.csv".split()) == 0
    assert ranks.run(3, with_saved_lambdas, line) == [[0, 0]] * 3
    for name in ("split.csv", "g.csv"):
        assert Path(name).read_text() == Path("alone.csv").read_text()


def test_uneven_groups_give_the_bits_of_one_process_and_outlive_a_bad_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abcd"):
        links = reference.warm_links((5, 4, 6), seed, colours=2)
        gf.fix(links, "landau").links.save(name)
    gf.GaugeField(links).save("unfixed")
    assert ranks.run(3, in_groups) == [[1, 1, 0]] * 3
    assert cli.run(f"{LINE} -o alone.csv".split()) == 1
    assert Path("groups.csv").read_text() == Path("alone.csv").read_text()
