import pandas as pd

from medlt.model.seen import why_seen


def images(*ids):
    columns = {"id": ids, "group": [own.partition("/")[0] if "/" in own else "" for own in ids], "signature": ""}
    return pd.DataFrame(columns | {"digest": [f"{own}-pixels" for own in ids]}, dtype=object)


def test_a_file_name_that_every_patient_has_matches_nobody():
    seen, new = images("p1/view1", "p2/view1", "p2/IMG_7"), images("p3/view1", "P1/view2", "img_7.PNG")
    assert why_seen(new, seen, separate_ids=False).tolist() == ["", "the same patient or lesion", "the same file name"]


def test_such_a_name_counts_together_with_its_folder():
    seen, new = (images(*ids).assign(group="") for ids in (["cat/1", "dog/1"], ["Cat/1.png", "fox/1"]))
    assert why_seen(new, seen, separate_ids=False).tolist() == ["the same file name", ""]
