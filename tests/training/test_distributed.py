import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from medlt.run.folder import Run
from tests.support import tiny_flags
from tests.training import distributed_worker

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]


def launch(*arguments):
    done = subprocess.run([*TORCHRUN, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    launch(distributed_worker.__file__, folder)
    return folder


@pytest.mark.parametrize("case", distributed_worker.CASES)
def test_two_processes_agree_exactly_and_match_one_on_the_joined_batch(saved, case):
    first, second = (load_file(saved / f"{case}-{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, distributed_worker.two_steps(case, accumulate=1), rtol=1e-3, atol=2e-5)


FAILING_METHOD = """
import os, threading, medlt, torch

def wait_for_ever():
    threading.Event().wait()

class Failing(medlt.Method):
    def loss(self, features, batch):
        if os.environ["RANK"] == "0":
            torch.distributed.barrier()
        # As NCCL does while another process is in a collective, and as any thread that Python joins on its way out.
        torch.distributed.destroy_process_group = wait_for_ever
        threading.Thread(target=wait_for_ever).start()
        raise ValueError("planted in the second process")
"""


def test_a_failure_in_one_process_ends_the_job(class_folder, tmp_path, monkeypatch):
    (tmp_path / "failing.py").write_text(FAILING_METHOD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    flags = ["--method=failing:Failing", *tiny_flags(), f"--out={tmp_path / 'run'}"]
    command = [*TORCHRUN, "-m", "medlt", "train", str(class_folder), *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode and "ValueError: planted in the second process" in done.stderr


@pytest.mark.slow
def test_the_same_command_trains_under_torchrun(class_folder, tmp_path):
    flags = ["--method=crt", "--ifl", "--folds=2", "--refit", "--time=5m", *tiny_flags()]
    printed = launch("-m", "medlt", "train", class_folder, *flags, "--out", tmp_path / "run")
    run = Run.open(tmp_path / "run")
    assert printed.count("Next: medlt report") == 1
    assert run.read_info().device.startswith("2 × cpu")
    assert sorted(run.read_predictions().query("split == 'test'")["id"]) == sorted(run.read_split()["id"].unique())
