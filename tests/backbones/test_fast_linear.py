import pytest
import torch
from torch.nn.functional import linear

from medlt.backbones import fast_linear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("shape", [(6,), (1, 6), (3, 5, 6), (2, 4, 3, 6)])
@pytest.mark.parametrize("bias", [None, torch.arange(8.0)[::2]])
def test_it_gives_the_plain_product_for_any_layout(shape, bias, monkeypatch):
    monkeypatch.setattr(fast_linear, "_HELPS", True)
    torch.manual_seed(0)
    inputs, weight = torch.randn(*shape, 2)[..., 0], torch.randn(6, 4).T
    with torch.no_grad(), torch.profiler.profile() as seen, fast_linear.fast_linear_layers(inputs.device):
        found = linear(inputs, weight=weight, bias=bias)
    torch.testing.assert_close(found, inputs @ weight.T + (0 if bias is None else bias))
    assert "aten::mkldnn_linear" in {event.name for event in seen.events()}
