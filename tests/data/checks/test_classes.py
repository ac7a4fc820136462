from dataclasses import replace

import pytest

from medlt.data.checks.classes import near_spellings, settle_rare_classes, split_gaps
from medlt.data.splits.stratified import make_split
from medlt.errors import MedltError
from medlt.recipe.card import Question
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.split_settings import SplitSettings
from tests.data.made_manifests import manifest_with

TAIL = {"A": 30, "B": 10, "C": 2, "D": 1}


@pytest.mark.parametrize("folds", [1, 2, 5])
def test_classes_with_one_or_two_patients_only_train_and_move_no_other_image(folds):
    manifest, settings = manifest_with(TAIL), SplitSettings(folds=folds)
    split = make_split(manifest, settings)
    is_rare = split["label"].isin(["C", "D"])
    assert set(split["split"][is_rare]) == {"train"}
    assert split[~is_rare].reset_index(drop=True).equals(make_split(manifest_with({"A": 30, "B": 10}), settings))
    (notice,) = split_gaps(manifest, split)
    assert notice.message.startswith("2 of the 4 classes cannot be validated or tested")


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_every_class_of_a_long_tail_trains_though_patients_have_several(folds, seed):
    manifest = manifest_with({f"D{k}-": max(1, 60 // (k + 1)) for k in range(60)})
    patients = manifest.rows["group"].factorize()[0] * (7 + 6 * seed) % 101
    manifest = replace(manifest, rows=manifest.rows.assign(group=patients.astype(str)))
    split = make_split(manifest, SplitSettings(folds=folds, seed=seed))
    for _, part in split.groupby("fold" if folds > 1 else lambda _: 1):
        assert part["label"][part["split"] == "train"].nunique() == 60
        assert part.groupby("group")["split"].nunique().max() == 1 and part["split"].nunique() == 3
    assert len(next(split_gaps(manifest, split)).message) < 300


def test_rare_classes_can_be_dropped_or_pooled():
    manifest = manifest_with(TAIL, most_images=1)
    questions = [Question(code=name, name=name, positive=tuple(name)) for name in ("BCD", "C", "A")]
    manifest = replace(manifest, card=manifest.card.model_copy(update={"questions": questions}))
    dropped = settle_rare_classes(manifest, DataSettings(rare_classes="drop"))
    assert dropped.class_counts()["images"].to_dict() == {"A": 30, "B": 10} and dropped.flow[-1].images == 40
    pooled = settle_rare_classes(manifest, DataSettings(rare_classes="pool"))
    assert pooled.class_counts()["images"].to_dict() == {"A": 30, "B": 10, "POOLED": 3}
    assert pooled.card.classes[-1].aliases == ("C", "D")
    assert {question.code: question.positive for question in pooled.card.questions} == {
        "BCD": ("B", "POOLED"),
        "A": ("A",),
    }
    assert settle_rare_classes(manifest, DataSettings(rare_classes="pool", rare_below=11)).card.codes == ["A", "POOLED"]
    with pytest.raises(MedltError, match="leaves none"):
        settle_rare_classes(manifest, DataSettings(rare_classes="drop", rare_below=99))


@pytest.mark.parametrize(
    ("common", "rare", "warns"),
    [
        ("nevus", "nevus.", True),
        ("nevus", "naevus", True),
        ("melanoma", "melnaoma", True),
        ("No Finding", "No_Finding", True),
        ("MEL", "MEL?", True),
        ("HER2+", "HER2-", False),
        ("stage II", "stage III", False),
        ("D001", "D002", False),
        ("1.1", "11", False),
        ("BCC", "SCC", False),
        ("melanoma", "melasma", False),
    ],
)
def test_a_rare_label_that_nearly_spells_another_gets_a_warning(common, rare, warns):
    assert bool([*near_spellings(manifest_with({common: 20, rare: 2}, most_images=1))]) == warns
    assert not [*near_spellings(manifest_with({common: 20, rare: 15}, most_images=1))]
