"""The commands with --device cuda."""

import json
import os
import sys

import pytest
from numpy.testing import assert_allclose

import gaugefix as gf
from gaugefix import cli

import ranks
import reference

LINKS = reference.warm_links((4, 2, 6, 4), seed=7)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gf.GaugeField(LINKS).save("in")

    def run(line, status=0):
        assert cli.run([*line.split(), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


def test_links_are_streamed_to_the_gpu_and_back_with_the_same_bits(run, monkeypatch):
    monkeypatch.setattr("gaugefix.lattice.streaming.SLAB_BYTES", 1)
    run("landau in -o usual --device cuda")
    run("landau in -o low --device cuda --low-memory")
    assert_allclose(gf.load("low"), gf.load("usual"), rtol=0, atol=0)
    assert reference.theta(gf.load("low").to_numpy()) < 1e-14


def test_generate_fix_and_verify(run):
    run("generate made --extents 4.2.6.4 --kind random --device cuda")
    assert_allclose(gf.load("made"), gf.generate((4, 2, 6, 4), "random"), atol=1e-12)
    report = run("coulomb in -o out --transform g --device cuda --compression 8")
    assert (report["settings"]["device"], report["settings"]["compression"]) == ("cuda:0", 8)
    assert 0 < report["seconds"]["transfer"] < report["seconds"]["fix"]
    assert reference.coulomb_thetas(gf.load("out").to_numpy()).max() <= 1e-14
    assert run("verify out --original in --transform g --device cuda")["ok"]
    assert not run("verify in --gauge coulomb --device cuda", status=3)["ok"]


def test_a_report_pins_the_choices_of_a_later_run(run, tmp_path):
    choices = {"lbfgs.step_at(RotatedLinks), single, 192 sites": "64 sites a block"}
    (tmp_path / "report").write_text(json.dumps({"choices": choices}))
    assert run("landau in -o out --device cuda --choices report")["choices"] == choices
    assert "--choices" in run("landau in -o again --device cuda --choices in", status=1)["error"]


@pytest.mark.parametrize(
    "line", ["landau in -o out", "verify in", "generate out", "bench --extents 4.4.4.4"]
)
@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"EMULATED_GPUS": "0"}, "CUDA finds no GPU"),
        ({"EMULATED_FREE_BYTES": "1000"}, "GB of memory on CUDA device 0"),
    ],
)
def test_what_the_machine_lacks_is_named_before_any_work(
    emulated, cupy, run, monkeypatch, line, machine, words
):
    for name, value in machine.items():
        monkeypatch.setenv(name, value)
    launches = cupy.cuda.counts["launches"]
    assert words in run(f"{line} --device cuda", status=1)["error"]
    assert cupy.cuda.counts["launches"] == launches
    assert os.listdir() == ["in"]


def test_a_gpu_that_is_not_there_and_a_misspelt_device(run):
    assert "no GPU 99" in run("landau in -o out --device cuda:99", status=1)["error"]
    assert "cpu, cuda" in run("landau in -o out --device gpu", status=2)["error"]


@pytest.mark.parametrize(
    ("device", "gpus"), [("--device cuda", "01"), ("--device=cuda:{2 - rank}", "21")]
)
def test_each_rank_takes_its_gpu_before_mpi_starts(emulated, run, device, gpus):
    script = f"""
import os, sys, cupy
from gaugefix import cli
rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
early, synchronize = [], cupy.cuda.Device.synchronize
def noting(device):
    if "mpi4py.MPI" not in sys.modules:
        early.append(device.id)
    synchronize(device)
cupy.cuda.Device.synchronize = noting
assert cli.run(f"generate out --kind unit --extents 4.2.6.4 {device}".split()) == 0
assert early == [cupy.cuda.Device().id] == [int("{gpus}"[rank])], early
"""
    done = ranks.launch("-n", 2, sys.executable, "-c", script, env={"EMULATED_GPUS": "3"})
    assert done.returncode == 0, done.stderr
    assert gf.load("out").extents == (4, 2, 6, 4)
