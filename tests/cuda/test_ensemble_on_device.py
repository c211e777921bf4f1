"""An ensemble on a GPU."""

import json

import gaugefix as gf
from gaugefix import cli

import reference


def test_an_ensemble_of_transformations_is_made_and_applied(tmp_path, monkeypatch, capsys):
    def run(line):
        assert cli.run([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        gf.GaugeField(reference.warm_links((4, 2, 6, 4), seed=seed)).save(name)
    report = run("landau a b --output-dir g --transform-only --device cuda")
    assert [file["settings"]["device"] for file in report["files"]] == ["cuda:0"] * 2
    assert report["warnings"] == []
    assert run("landau a b --output-dir g --transform-only")["skipped"] == 2
    assert run("apply b g/b -o out --device cuda")["fixed"]
    assert reference.theta(gf.load("out").to_numpy()) <= 1e-14
