"""What a researcher would write in place of medlt: an untuned timm fine-tuning that stops on a budget of CPU seconds.

python timm_script.py IMAGES.csv SECONDS OUT.npy

IMAGES.csv has `path`, `split` and a `y_` column for each class. OUT.npy gets the logits of the rows that are not
`train`, with the prior taken out.
"""

import math
import sys
import time
from itertools import count

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from torch.nn import functional
from torchvision.transforms import v2

NETWORK, SIZE, BATCH, CAP, RATE, WARMUP = "convnext_tiny.fb_in22k", 160, 32, 400, 2e-4, 0.15


def main(table: pd.DataFrame, seconds: float) -> np.ndarray:
    training, scored = table[table["split"] == "train"], table[table["split"] != "train"]
    truths = torch.tensor(training.filter(regex="^y_").to_numpy(np.float32))
    one_label = bool((truths.sum(1) == 1).all())
    strata = pd.Series(truths.argmax(1) if one_label else np.zeros(len(truths)))
    is_grey = np.ptp(np.asarray(Image.open(table["path"].iloc[0]).convert("RGB")), axis=2).mean() < 2
    to_tensor = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    to_tensor.append(v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD))
    flips = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(0 if is_grey else 0.5)]
    augmented = v2.Compose([v2.RandomResizedCrop(SIZE, (0.6, 1)), *flips, v2.ColorJitter(0.15, 0.15, 0.15), *to_tensor])
    plain = v2.Compose([v2.Resize((SIZE, SIZE)), *to_tensor])

    torch.manual_seed(0)
    network = timm.create_model(NETWORK, pretrained=True, num_classes=truths.shape[1])
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)

    def logits_of(paths: pd.Series, transform: v2.Compose) -> torch.Tensor:
        images = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            return network(images.contiguous(memory_format=torch.channels_last)).float()

    @torch.no_grad()
    def score(paths: pd.Series) -> np.ndarray:
        return torch.cat([logits_of(paths[at : at + BATCH], plain) for at in range(0, len(paths), BATCH)]).numpy()

    before = time.process_time()
    score(scored["path"][:BATCH])
    started = time.process_time()
    budget = seconds - started - (started - before) * len(scored) / BATCH  # what loading and scoring leave
    for epoch in count():
        drawn = strata.sample(frac=1, random_state=epoch)
        drawn = (drawn.groupby(drawn).head(CAP) if one_label else drawn).sample(frac=1, random_state=epoch).index
        shares = truths[drawn.tolist()].nanmean(0).clamp(1e-4, 1 - 1e-4)
        for batch in np.array_split(drawn.to_numpy(), max(len(drawn) // BATCH, 1)):
            if (done := (time.process_time() - started) / max(budget, 1e-9)) >= 1:
                network.eval()
                return score(scored["path"])
            falling = (1 + math.cos(math.pi * (done - WARMUP) / (1 - WARMUP))) / 2
            optimiser.param_groups[0]["lr"] = RATE * (max(done / WARMUP, 0.04) if done < WARMUP else falling)
            logits, targets = logits_of(training["path"].iloc[batch], augmented), truths[batch]
            if one_label:
                loss = functional.cross_entropy(logits + shares.log(), targets)
            else:
                known = (~targets.isnan()).float()
                loss = functional.binary_cross_entropy_with_logits(logits + shares.logit(), targets.nan_to_num(), known)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    raise AssertionError


if __name__ == "__main__":
    np.save(sys.argv[3], main(pd.read_csv(sys.argv[1]), float(sys.argv[2])))
