"""The workflows under each plugin: a real one-node Slurm, and stand-ins for SGE's and PBS's programs."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import COMMAND, assert_refused, cluster_tables, program, statreg
from test_shapes import ellipsoid

from statreg_nipype import load_shape_model, save_image

ROOT = Path(__file__).parents[1]


def under_slurm(*command):
    """Also gives Slurm's own record of the jobs."""
    program("slurmctld")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("starting Slurm in a network of its own needs root")
    with tempfile.TemporaryDirectory() as home:  # a short path, for the socket
        environment = {key: value for key, value in os.environ.items() if key != "LOGNAME"}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        arguments = ["bash", ROOT / "tests/one_node_slurm.sh", home, *command]
        run = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, env=environment, timeout=400)
        record = Path(home, "jobs.txt")
        jobs = record.read_text().splitlines() if record.exists() else []
    return SimpleNamespace(status=run.returncode, out=run.stdout, err=run.stderr, jobs=jobs)


@pytest.mark.parametrize("plugin", ["SLURM", "SLURMGraph"])
def test_slurm_gives_the_local_tables_and_is_told_the_resources(tmp_path, cohort, plugin):
    (cohort / "sub-02/anat/sub-02_T1w.nii.gz").write_bytes(b"not a scan")
    assert_refused(statreg("spect", cohort, tmp_path / "local", "participant"), "1 of 3")
    (settings := tmp_path / "cluster.yml").write_text(f"plugin: {plugin}\nplugin_args:\n  sbatch_args: --time=9\n")
    run = under_slurm(
        *COMMAND, "spect", cohort, tmp_path / "out", "participant", "--plugin-settings", settings, "--nprocs", 2
    )
    assert_refused(run, "1 of 3", "sub-02")
    assert len(tables := cluster_tables(tmp_path / "out")) == 2
    assert tables == cluster_tables(tmp_path / "local")
    assert "not readable" in (tmp_path / "out/sub-02.html").read_text()
    assert len(run.jobs) == 3
    assert all(re.search(r"TimeLimit=9 .*cpu=2,mem=1[0-9]00M", job) for job in run.jobs), run.jobs
    assert not list((tmp_path / "out").glob(".statreg-work-*"))


def test_a_graph_with_dependencies_and_one_that_breaks(tmp_path):
    for length in (16, 20, 24):
        save_image(ellipsoid(length), tmp_path / f"labels/{length}.nii")
    train = *COMMAND, "shape", "train", "--labels", tmp_path / "labels", "--plugin", "SLURMGraph", "-o"
    assert under_slurm(*train, tmp_path / "model.npz").status == 0
    assert len(load_shape_model(tmp_path / "model.npz").examples) == 3
    (tmp_path / "labels/20.nii").write_bytes(b"cut")
    assert_refused(under_slurm(*train, tmp_path / "other.npz"), "20.nii", "not readable")


def test_what_sbatch_refuses_is_said(tmp_path, cohort):
    (settings := tmp_path / "cluster.yml").write_text("plugin: slurmgraph\nplugin_args: {sbatch_args: -p nowhere}")
    assert_refused(
        under_slurm(*COMMAND, "spect", cohort, tmp_path / "out", "participant", "--use-plugin", settings), "partition"
    )


def test_stopping_the_command_cancels_its_jobs(tmp_path, cohort):
    script = '"$@" & until squeue -h -t running | grep -q .; do sleep 0.2; done; kill $!; wait $!; echo $?; squeue -h'
    run = under_slurm(
        "bash", "-c", script, "bash", *COMMAND, "spect", cohort, tmp_path / "out", "participant", "--plugin", "SLURM"
    )
    assert run.out.split() == ["130"], run.err
    assert not [*tmp_path.glob("out/.statreg-work-*"), *tmp_path.glob("out/*.html")]


def test_the_array_template(tmp_path, cohort):
    sbatch = "sbatch", "--wait", "--array=0,2", f"--chdir={tmp_path}", ROOT / "workflows/spect_array.sbatch"
    run = under_slurm(*sbatch, cohort, tmp_path / "out")
    assert run.status == 0, run.err
    assert sorted(name[:6] for name in cluster_tables(tmp_path / "out")) == ["sub-01", "sub-03"]


STAND_INS = {
    "SGE": {
        "qsub": 'echo "Your job $$ (\\"x\\") has been submitted"',
        "qstat": "echo '<job_info/>'; echo 'Following jobs do not exist' >&2",
    },
    "PBS": {"qsub": 'echo "$$.server"', "qstat": "echo 'Unknown Job Id' >&2"},
}


@pytest.mark.parametrize(("plugin", "asked"), [("SGE", r"mem_free=\d+M -pe smp 2"), ("PBS", r"ppn=2,mem=\d+mb")])
def test_sge_and_pbs_through_stand_ins(tmp_path, files, monkeypatch, plugin, asked):
    """The stand-in for qsub runs the job at once."""
    for name, reply in STAND_INS[plugin].items():
        job = f'echo "$@" >> {tmp_path}/asked; sh "${{@: -1}}" >/dev/null 2>&1\n' if name == "qsub" else ""
        (tmp_path / name).write_text(f"#!/bin/bash\n{job}{reply}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    run = statreg("ensemble", files.ictal, files.interictal, "-o", tmp_path / "out", "--plugin", plugin, "--nprocs", 2)
    assert run.status == 0, run.err
    assert (tmp_path / "out/member-002_xfm.tfm").exists()
    assert re.search(asked, (tmp_path / "asked").read_text())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("plugin: Condor", "unknown plugin"),
        ("plugins: SLURM", "unknown setting"),
        ("node_args: '{cpus}'", "{threads}"),
        ("[", "YAML"),
    ],
)
def test_bad_settings(tmp_path, files, text, words):
    (tmp_path / "settings.yml").write_text(text)
    assert_refused(
        statreg(
            "ensemble", files.ictal, files.mri, "-o", tmp_path / "out", "--plugin-settings", tmp_path / "settings.yml"
        ),
        words,
    )
