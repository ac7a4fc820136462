import torch
from safetensors.torch import save_file
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

from medlt.backbones.factory import build_backbone

WIDTH = 384


def random_checkpoint():
    """The names and shapes of the published file, for a 2x2 grid of patches."""
    shapes = {"cls_token": (1, 1, WIDTH), "mask_token": (1, WIDTH), "position_embeddings": (1, 5, WIDTH)}
    shapes = {f"embeddings.{name}": shape for name, shape in shapes.items()}
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    block = {f"attention.attention.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value")}
    block |= {"attention.output.dense": (WIDTH, WIDTH), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    block |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    for index in range(12):
        layers |= {f"encoder.layer.{index}.{name}": shape for name, shape in block.items()}
        shapes |= {f"encoder.layer.{index}.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {name: torch.randn(shape) * (0.5 if len(shape) == 1 else 0.05) for name, shape in shapes.items()}


def obvious_forward(weights, images):
    def of(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    patches = torch.conv2d(images, *of("embeddings.patch_embeddings.projection"), stride=14).flatten(2).mT
    x = torch.cat([weights["embeddings.cls_token"], patches], 1) + weights["embeddings.position_embeddings"]
    for at in (f"encoder.layer.{index}" for index in range(12)):
        normed = layer_norm(x, [WIDTH], *of(f"{at}.norm1"), eps=1e-6)
        parts = (linear(normed, *of(f"{at}.attention.attention.{part}")) for part in ("query", "key", "value"))
        attended = scaled_dot_product_attention(*(part.unflatten(2, (6, -1)).transpose(1, 2) for part in parts))
        attended = linear(attended.transpose(1, 2).flatten(2), *of(f"{at}.attention.output.dense"))
        x = x + weights[f"{at}.layer_scale1.lambda1"] * attended
        widened = gelu(linear(layer_norm(x, [WIDTH], *of(f"{at}.norm2"), eps=1e-6), *of(f"{at}.mlp.fc1")))
        x = x + weights[f"{at}.layer_scale2.lambda1"] * linear(widened, *of(f"{at}.mlp.fc2"))
    x = layer_norm(x, [WIDTH], *of("layernorm"), eps=1e-6)
    return torch.cat([x[:, 0], x[:, 1:].mean(1)], 1)


def test_a_checkpoint_in_the_published_layout_gives_class_token_and_mean_patch(tmp_path):
    torch.manual_seed(0)
    weights, image = random_checkpoint(), torch.rand(1, 3, 28, 28)
    save_file(weights, tmp_path / "model.safetensors")
    backbone = build_backbone("facebook/dinov2-small", (3, 28, 28), weights=str(tmp_path / "model.safetensors")).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    torch.testing.assert_close(backbone(image), obvious_forward(weights, (image - mean) / std), atol=1e-4, rtol=1e-4)
