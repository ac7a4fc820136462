import numpy as np
import pytest
import torch

from medlt.methods.registry import METHODS
from medlt.models import feed
from medlt.run.folder import Run
from medlt.training.steps import Stepper
from tests.support import train_tiny
from tests.training.test_every_method import LEARNS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("cache_share", [0.3, 0.0], ids=["resident", "pinned"])
@pytest.mark.parametrize("method", METHODS)
def test_trains_with_no_synchronisation_inside_a_step(class_folder, tmp_path, monkeypatch, method, cache_share):
    step = Stepper.step

    def strict_step(stepper, *arguments):
        # The first step builds the optimiser's state and chooses cuDNN's kernels.
        torch.cuda.set_sync_debug_mode("error" if stepper.optimizer.state else "default")
        try:
            return step(stepper, *arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Stepper, "step", strict_step)
    monkeypatch.setattr(feed, "_SHARE_OF_FREE_GPU_MEMORY", cache_share)
    ifl = METHODS[method].why_no_ifl is None
    run = Run.open(train_tiny(class_folder, tmp_path / "run", LEARNS, method=method, ifl=ifl, device="cuda"))
    predictions = run.read_predictions()
    assert run.read_info().device.startswith("cuda")
    assert np.mean(predictions["predicted"] == predictions["label"]) > 0.7
