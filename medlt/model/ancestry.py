"""What a model learned from before its own run, through `--init`."""

from collections.abc import Iterator

import pandas as pd

from medlt.data.sources.groups import group_key
from medlt.errors import MedltError
from medlt.run.folder import Run
from medlt.run.notices import Notice


def seen_by_starting_run(init: str, split: pd.DataFrame, digests: pd.DataFrame, has_groups: bool) -> Iterator[Notice]:
    """Test images that the starting run, or one that it started from, trained or validated on."""
    tested = split[split["split"] == "test"].merge(digests, on="id")
    seen, path, visited = pd.Series(False, tested.index), str(init), set()
    while path and path not in visited:
        visited.add(path)
        try:
            run = Run.open_model(path)
            info, used = run.read_info(), run.read_split().merge(run.read_image_digests(), on="id")
            path = run.read_recipe().init or ""
        except MedltError:
            info = None
        if info is None or info.kind != "training":
            yield Notice(
                kind="init_unchecked",
                level="warning",
                message="The patients of the run that this one started from are not all known, so it may have learned "
                "from some of the test images.",
            )
            break
        used = used[(used["split"] != "test") & (used.get("fold", 1) == 1)]
        seen |= tested["digest"].isin(used["digest"])
        if has_groups and info.has_groups:
            seen |= tested["group"].map(group_key).isin(used["group"].map(group_key))
    if seen.any():
        yield Notice(
            kind="init_saw_test",
            level="warning",
            message=f"The run that this one started from has seen {seen.sum():,} of the {len(tested):,} test images, "
            "or others with their patient or lesion id, so results may look better than they are.",
            advice="Leave them out, unless the two datasets merely number their patients alike.",
            examples=tuple(tested["id"][seen]),
        )
