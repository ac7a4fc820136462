import numpy as np
from PIL import Image

import medlt


def test_inspect_names_each_trait_that_gives_the_label_away_and_no_other(tmp_path):
    """Synthetic: one class is wider, in another format, and has a black frame."""
    random = np.random.default_rng(0)
    for name, width, suffix in (("first", 32, "png"), ("second", 48, "BMP")):
        (tmp_path / name).mkdir()
        for number in range(30):
            pixels = random.integers(60, 256, (32, width, 3), dtype=np.uint8)
            if name == "second":
                pixels[[0, -1]] = pixels[:, [0, -1]] = 0
            Image.fromarray(pixels).save(tmp_path / name / f"{name}{number}.{suffix}")
    result = medlt.inspect(tmp_path, settings={"image.size": 32})
    warned, noted = (
        {own["message"].partition(" gives")[0] for own in result[level] if own["kind"] == "telltale_metadata"}
        for level in ("problems", "notes")
    )
    assert warned == {"The image size", "The aspect ratio", "The file format"}
    assert noted == {"The image border", "The image brightness"}
