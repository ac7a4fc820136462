import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import backends

import medlt
from medlt import devices
from medlt.errors import MedltError
from tests.support import train_tiny

DEFAULT_WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "dtype"), [(6, None), (7, torch.float16), (8, torch.bfloat16), (9, torch.bfloat16)]
)
def test_each_card_gets_the_half_precision_that_it_has(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 5))
    assert devices.autocast_dtype(torch.device("cuda"), "auto") == dtype


def pretend_card(monkeypatch, capability):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: DEFAULT_WHEEL)


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_card_that_torch_has_code_for_is_used(monkeypatch, capsys, capability):
    pretend_card(monkeypatch, capability)
    assert devices.choose_device() == torch.device("cuda", 0) and not capsys.readouterr().err


def test_a_v100_under_the_default_wheel_gets_the_install_command(monkeypatch, capsys):
    pretend_card(monkeypatch, (7, 0))
    assert devices.choose_device().type == "cpu" and "whl/cu126" in capsys.readouterr().err
    with pytest.raises(MedltError, match=r"capability 7\.0.*pip install"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(("listed", "build"), [("Tesla T4, 7.5", "cu126"), ("RTX 5090, 12.0", "cu130")])
def test_a_card_that_only_the_driver_sees_is_named_unless_it_was_hidden(tmp_path, monkeypatch, capsys, listed, build):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listed}'\n")
    (tmp_path / "nvidia-smi").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "_card_known_to_the_driver", devices._card_known_to_the_driver.__wrapped__)
    assert devices.why_gpu_is_unusable() is None
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert devices.choose_device().type == "cpu"
    warning = capsys.readouterr().err
    assert listed.partition(",")[0] in warning and build in warning


def precisions():
    operations = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul
    return [operation.fp32_precision for operation in operations]


def flags():
    found = [*precisions(), backends.fp32_precision, backends.cudnn.fp32_precision, backends.cudnn.rnn.fp32_precision]
    for old in (backends.cudnn, backends.cuda.matmul):
        try:
            found.append(old.allow_tf32)
        except RuntimeError:
            found.append("contradicted")
    return found


def enter_after(owner, name, value):
    setattr(owner, name, value)
    before = flags()
    with devices.exact_float32():
        with devices.exact_float32():
            pass
        assert precisions() == ["ieee"] * 4
    with devices.readable_tf32_flag():
        assert isinstance(backends.cudnn.allow_tf32, bool)
    assert flags() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "choice",
    [
        (backends.cudnn, "allow_tf32", True),
        (backends.cudnn, "allow_tf32", False),
        (backends.cuda.matmul, "allow_tf32", True),
        (backends, "fp32_precision", "tf32"),
        (backends, "fp32_precision", "ieee"),
        (backends.cudnn, "fp32_precision", "tf32"),
        (backends.cudnn.conv, "fp32_precision", "ieee"),
        (backends.mkldnn.matmul, "fp32_precision", "bf16"),
    ],
)
def test_float32_is_exact_whatever_the_caller_chose_and_the_choice_comes_back(choice):
    process = multiprocessing.get_context("fork").Process(target=enter_after, args=choice)  # the choice is for good
    process.start()
    process.join()
    assert process.exitcode == 0


def test_tf32_stays_off_until_the_last_thread_leaves():
    before, entered, may_leave = flags(), threading.Event(), threading.Event()

    def later():
        with devices.exact_float32():
            entered.set()
            may_leave.wait(60)
            return precisions()

    with ThreadPoolExecutor(1) as pool:
        with devices.exact_float32():
            inside = pool.submit(later)
            entered.wait(60)
        may_leave.set()
    assert inside.result() == ["ieee"] * 4 and flags() == before


def test_the_callers_autocast_does_not_reach_inside():
    with torch.autocast("cpu"):
        with devices.exact_float32():
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16


def test_the_library_leaves_the_process_as_it_found_it(class_folder, tmp_path):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return flags(), backends.cudnn.benchmark, handlers, torch.get_rng_state().tolist(), torch.get_num_threads()

    def predict(_):
        model = medlt.load(run, device="cpu")
        model._scorer.members[0].backbone.register_forward_hook(lambda *_: seen.extend(precisions()))
        model.predict([class_folder / "rare"])

    before, seen = state(), []
    run = train_tiny(class_folder, tmp_path / "run", {"epochs": 1}, method="ce")
    assert state() == before
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(predict, range(3)))
    assert state() == before and set(seen) == {"ieee"}
