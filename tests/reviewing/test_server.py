import io
import json
import logging
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from fastapi import FastAPI
from PIL import Image
from sklearn.metrics import confusion_matrix

import medlt
from medlt.data.verdicts import Subjects, read_corrections
from medlt.jobs.review import _open_verdicts, _usual_file
from medlt.reviewing.sources import open_casebook
from medlt.reviewing.verdicts import Verdicts
from medlt.run.folder import Run
from tests.data.splits.support import ids_in, split_of, table_of
from tests.model.support import noisy_copies
from tests.multi_label_data import make_multi_label_data
from tests.reviewing.support import served, write_audit
from tests.support import train_tiny


class Client:
    def __init__(self, link):
        self.link = urlsplit(link)

    def raw(self, path, body=None, **headers):
        connection = HTTPConnection(self.link.netloc)
        path = path if path.startswith("/") else f"{self.link.path}api/{path}"
        content = body and json.dumps(body)
        connection.request("POST" if body else "GET", path, content, {"Content-Type": "application/json"} | headers)
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def __call__(self, path, body=None):
        return json.loads(self.raw(path, body)[1])

    def give(self, case, verdict, label="", reviewer="first", **more):
        return self("verdicts", {"case": case, "verdict": verdict, "label": label, "reviewer": reviewer} | more)

    def pixels(self, path):
        return np.array(Image.open(io.BytesIO(self.raw(f"images/{path}")[1])))


@contextmanager
def client_of(source, folder, data=None):
    with served(open_casebook(source, data), folder) as link:
        yield Client(link)


@pytest.fixture
def client(tmp_path):
    with client_of(write_audit(tmp_path), tmp_path) as client:
        yield client


def test_only_the_link_opens_it(client, tmp_path):
    assert client.link.hostname == "127.0.0.1"
    assert client.raw(client.link.path)[0] == client.raw("about", Host="localhost:9000")[0] == 200
    verdict = {"case": 0, "verdict": "exclude", "reviewer": "first"}
    for path in ("/", "/api/about", "/wrong/api/images/0/thumbnail", "/%C3%A9/"):
        assert client.raw(path)[0] == 403
    assert client.raw("verdicts", verdict, Host="elsewhere.example")[0] == 403
    assert client.raw("verdicts", verdict, Origin="http://elsewhere.example")[0] == 403
    assert client.raw(f"{client.link.path}..%2Fapi.py")[0] == 404
    for path in (
        "images/-1",
        "images/99",
        "images/b.png",
        "images/0/1/0",
        "images/0/0/1",
        "cards?case=99",
        "list?is=Z",
    ):
        assert client.raw(path)[0] == 400
    assert not (tmp_path / "corrections.csv").exists()


def test_verdicts_are_on_disk_as_training_reads_them(client, tmp_path):
    client.give(0, "relabel", "-B", reviewer="=1+1")
    client.give(1, "relabel", "-B")
    client.give(4, "confirm")
    client("undo", client.give(2, "exclude"))
    assert "error" in client.give(4, "relabel", "A")
    assert "error" in client.give(0, "relabel", "")
    assert "error" in client.give(0, "exclude", reviewer=" ")
    rows = read_corrections(tmp_path / "corrections.csv")[["id", "verdict", "label", "reviewer"]].to_numpy().tolist()
    assert rows == [
        ["007", "relabel", "-B", "=1+1"],
        ["b", "confirm", "-B", "first"],
        ["c ~ d", "confirm", "", "first"],
    ]
    text = (tmp_path / "corrections.csv").read_text()
    assert text.startswith("id,verdict,label,reviewer,time,note,settles,checksum\n007,relabel,'-B,'=1+1,")
    assert client("list?kind=label&state=open") == [2, 3]


def test_disagreements_are_between_each_reviewers_last_word(client):
    for case, verdict, label, reviewer in [
        (0, "confirm", "", "first"),
        (0, "relabel", "C", "second"),
        (1, "exclude", "", "first"),
        (1, "confirm", "", "first"),
        (1, "confirm", "", "second"),
        (2, "unsure", "", "first"),
        (2, "exclude", "", "second"),
        (4, "confirm", "", "first"),
        (4, "exclude", "", "second"),
    ]:
        client.give(case, verdict, label, reviewer)
    assert client("list?state=disputed") == [0, 5, 4]  # case 5 is the first image again


def test_the_token_reaches_no_log_and_nothing_that_traces_the_app(tmp_path, monkeypatch, caplog):
    traced, call = [], FastAPI.__call__
    monkeypatch.setattr(FastAPI, "__call__", lambda app, scope, *rest: traced.append(scope) or call(app, scope, *rest))
    logging.getLogger("uvicorn.error").setLevel(logging.NOTSET)
    logging.getLogger("uvicorn.asgi").setLevel(logging.NOTSET)
    with caplog.at_level(1), client_of(write_audit(tmp_path), tmp_path) as client:
        statuses = [client.raw(path)[0] for path in ("about", "cases/x", "nothing", client.link.path.rstrip("/"))]
    assert (statuses, len(traced)) == ([200, 400, 404, 307], 3)
    assert (
        client.link.path.strip("/") not in repr(traced) + repr([scope["app"].routes for scope in traced]) + caplog.text
    )


def test_each_reader_has_their_own_progress_and_a_third_settles(client):
    client.give(0, "relabel", "C", "first")
    client.give(1, "note", note="only a note")
    assert client("list?kind=label&state=open&reviewer=FIRST") == [1, 2, 3]
    assert client("counts?reviewer=second")["kinds"]["label"]["done"] == 0
    client.give(0, "confirm", "", "second")
    client.give(0, "confirm", "", "second", settles=True)  # a party to the dispute
    client.give(0, "confirm", "", "blind")
    assert client("list?kind=label&state=disputed") == [0]
    client.give(0, "relabel", "-B", "third", settles=True)
    changed = client.give(0, "relabel", "C", "third")
    assert [(row["reviewer"], row["label"]) for row in client("cases/0")["verdicts"] if row["in_force"]] == [
        ("third", "C")
    ]
    client("undo", changed)
    assert client("list?state=disputed") == []


def test_a_note_outlives_an_undo_and_joins_the_next_verdict(client, tmp_path):
    client("undo", client.give(0, "exclude", note="blurred"))
    assert client("list?state=done") == []
    client.give(0, "unsure")
    assert read_corrections(tmp_path / "corrections.csv")[["verdict", "note"]].to_numpy().tolist() == [
        ["unsure", "blurred"]
    ]


def test_a_label_for_a_whole_group_spares_other_labels_and_exclusions(tmp_path):
    with client_of(write_audit(tmp_path, groups="pppppt"), tmp_path) as client:
        client.give(2, "exclude", reviewer="second")
        given = client.give(0, "relabel", "-B", whole_group=True)
        assert read_corrections(tmp_path / "corrections.csv")["id"].tolist() == ["volume", "007", "d"]
        client("undo", given)
    assert read_corrections(tmp_path / "corrections.csv")["id"].tolist() == ["volume"]


def test_settling_a_whole_group_leaves_no_dispute_in_it(tmp_path):
    with client_of(write_audit(tmp_path, groups="pqrspt"), tmp_path) as client:
        client.give(0, "relabel", "C", "first", whole_group=True)
        client.give(0, "confirm", "", "second")
        client.give(0, "confirm", "", "third", whole_group=True, settles=True)
        assert [row["label"] for row in client("cases/2")["verdicts"] if row["in_force"]] == ["A"]
        assert client("list?state=disputed") == []


def test_rows_that_a_spreadsheet_saves_over_come_back_and_deleted_ones_do_not(tmp_path):
    table, file = table_of(tmp_path / "data"), tmp_path / "corrections.csv"
    before, manifest = split_of(table)
    names = ids_in(before, "train")[:4]
    subjects = Subjects([(name, "a", [str(tmp_path / f"data/{name}.png")]) for name in names], manifest.card)
    for name in names:
        Verdicts(file, subjects).add(name, "exclude", "", "first")
    pd.read_csv(file).iloc[[1]].assign(time="1/3/26", ward=3).to_csv(file, sep=";", index=False)
    notices = split_of(table, {"corrections": str(file)})[1].notices
    assert [notice.examples for notice in notices if notice.kind == "erased_verdicts"] == [tuple(names[2:])]
    assert sorted(Verdicts(file, subjects).rows()["id"]) == names[1:] == read_corrections(file)["id"].tolist()


@pytest.mark.parametrize("respelled", [{}, {"time": "1/3/26"}])
def test_a_spreadsheets_older_copy_does_not_revive_an_undone_verdict(tmp_path, respelled):
    table, file = table_of(tmp_path / "data"), tmp_path / "corrections.csv"
    images = [(name, "a", [str(tmp_path / f"data/{name}.png")]) for name in ("f00", "f01", "f02")]
    verdicts = Verdicts(file, Subjects(images, split_of(table)[1].card))
    rows = [verdicts.add(name, "exclude", "", "first", note=name * (name == "f01"))[0] for name, *_ in images]
    older = pd.read_csv(file).assign(**respelled)
    for row in rows[1:]:
        verdicts.remove("first", row["time"])
    older.to_csv(file, index=False)
    assert split_of(table, {"corrections": str(file)})[1].corrections.excluded == {"f00"}
    assert verdicts.rows()[["verdict", "note"]].to_numpy().tolist() == [["exclude", ""], ["note", "f01"]]
    verdicts.add("f02", "exclude", "", "first")
    pd.read_csv(file).assign(**respelled).to_csv(file, index=False)
    assert split_of(table, {"corrections": str(file)})[1].corrections.excluded == {"f00", "f02"}


def test_ids_without_their_zeros_and_rows_in_any_order_mean_the_same(client, tmp_path):
    for verdict in ("exclude", "unsure", "confirm"):
        client.give(0, verdict)
    pd.read_csv(file := tmp_path / "corrections.csv")[::-1].to_csv(file, index=False)
    with client_of(tmp_path / "audit.csv", tmp_path) as again:
        assert [(row["id"], row["verdict"]) for row in again("cases/0")["verdicts"] if row["in_force"]] == [
            ("7", "confirm")
        ]
    assert len(read_corrections(file)) == 3


def test_verdicts_on_other_pictures_with_the_same_ids_are_refused(client, tmp_path):
    client.give(0, "exclude")
    file, other = tmp_path / "corrections.csv", table_of(tmp_path / "other", image=lambda n: f"{n:03}.png")
    with pytest.raises(medlt.MedltError, match="another dataset: line 2"):
        split_of(other, {"corrections": str(file)})
    with pytest.raises(medlt.MedltError, match="another dataset: line 2"):
        _open_verdicts(file, open_casebook(tmp_path / "audit.csv", other.parent))
    shutil.copy(tmp_path / "data/007.png", other.parent)
    assert split_of(other, {"corrections": str(file)})[1].corrections.excluded == {"007"}


def test_a_linked_file_stays_linked_and_private(tmp_path):
    (shared := tmp_path / "shared.csv").write_text("id,verdict\n")
    shared.chmod(0o600)
    (tmp_path / "corrections.csv").symlink_to(shared)
    with client_of(write_audit(tmp_path), tmp_path) as client:
        client.give(0, "exclude")
    assert (tmp_path / "corrections.csv").is_symlink() and len(read_corrections(shared)) == 1
    assert {file.stat().st_mode & 0o777 for file in (shared, tmp_path / ".shared.csv.backup")} == {0o600}


def test_a_runs_copy_of_its_corrections_is_never_added_to(demo_run, tmp_path):
    run = shutil.copytree(demo_run, tmp_path / "run")
    (run / "corrections.csv").write_text(text := "id,verdict\nsynthetic-0001,exclude\n")
    assert _usual_file(run) == _usual_file(run / "found.csv") == run / "review/corrections.csv"
    assert _usual_file(run).read_text() == text
    with pytest.raises(medlt.MedltError, match="records what it was trained with"):
        medlt.review(run, corrections=run / "corrections.csv")


def test_a_run_shows_its_worst_mistakes_with_their_maps(demo_run, tmp_path):
    stored = {mistake.id: mistake for mistake in Run(demo_run).read_mistakes()}
    with client_of(demo_run, tmp_path) as client:
        cases = [client(f"cases/{number}") for number in client("list?kind=test&worst=1")]
        assert [case["id"] for case in cases] == list(stored) != []
        for case in cases:
            assert client.raw(f"images/{case['number']}/saliency")[1] == (stored[case["id"]].saliency or b"")
            assert [code for code, _ in case["probabilities"][:2]] == [case["answer"], case["label"]]


def test_a_run_opens_after_its_data_has_moved(tmp_path):
    table = make_multi_label_data(tmp_path / "data", images=60)
    run = train_tiny(table, tmp_path / "run", {"epochs": 0}, method="probe")
    moved = (tmp_path / "data").rename(tmp_path / "elsewhere")
    with pytest.raises(medlt.MedltError, match="name their folder with --data"):
        open_casebook(run, None)
    book, tested = open_casebook(run, moved), pd.read_csv(run / "predictions.csv").query("split == 'test'")
    assert all(Path(path).is_file() for path in book.rows["path"])
    counts = book.counts(book.chosen({"kind": "test"}))
    called = tested["predicted"].fillna("").str.get_dummies().reindex(columns=book.card.codes, fill_value=0)
    assert counts["caught"] == [(tested[f"y_{code}"] * called[code]).sum() for code in book.card.codes]
    assert np.diagonal(counts["confusion"]).tolist() == counts["caught"]


def test_writers_side_by_side_lose_nothing(tmp_path):
    subjects = open_casebook(write_audit(tmp_path), None).subjects

    def write(name):
        verdicts = Verdicts(tmp_path / "corrections.csv", subjects)
        rows = [verdicts.add(f"{name}{number}", "unsure", "", name)[0] for number in range(6)]
        verdicts.remove(name, rows[2]["time"])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "abc"))
    expected = [f"{name}{number}" for name in "abc" for number in (0, 1, 3, 4, 5)]
    assert sorted(read_corrections(tmp_path / "corrections.csv")["id"]) == expected


def test_a_file_saved_again_by_a_spreadsheet_keeps_its_rows(client, tmp_path):
    file = tmp_path / "corrections.csv"
    file.write_text("\ufeffID;Verdict;Label;Reviewer;Time;Note;ward\r\nb;exclude;;first;;blurred, dark;3\r\n;;;;;;\r\n")
    client.give(0, "unsure")
    assert read_corrections(file)[["id", "note", "ward"]].to_numpy().tolist() == [
        ["b", "blurred, dark", "3"],
        ["007", "", ""],
    ]


def test_images_are_the_originals_through_any_window(client, tmp_path):
    assert (client.pixels("0/0/0") == np.array(Image.open(tmp_path / "data/007.png"))).all()
    (layer,) = client("images/2")
    assert (layer["slices"], layer["range"]) == (5, [280, 910])
    expected = np.rint(np.clip((np.arange(64) * 10 - 360) / 200, 0, 1) * 255)
    assert sorted(client.pixels("2/0/1?low=0&high=200").flat) == expected.tolist()
    assert "moved or deleted" in client("images/3")["error"]


def test_a_table_that_was_sorted_and_moved_opens(tmp_path):
    table = write_audit(tmp_path)
    pd.read_csv(table, dtype=str).iloc[[4, 1]].to_csv(table, sep=";", index=False)
    moved = (tmp_path / "data").rename(tmp_path / "elsewhere")
    book = open_casebook(table, moved)
    assert book.keys[book.chosen({})].tolist() == ["c ~ d", "b"]
    assert book.paths(1) == [str(moved / "b.png")]
    table.write_text(table.read_text().replace("\nb;", "\n7;"))
    with pytest.raises(medlt.MedltError, match="line 3: expected the id of an audited image, found '7'"):
        open_casebook(table, None)


@pytest.mark.parametrize("name", ["demo_run", "folds_run"])
def test_a_runs_counts_are_those_of_its_predictions(name, request, tmp_path):
    run = request.getfixturevalue(name)
    split = pd.read_csv(run / "split.csv").query("split == 'test' and site == 'south'")
    tested = pd.read_csv(run / "predictions.csv").merge(split[["id", "split"]])
    book = open_casebook(run, None)
    codes, choice = book.card.codes, {"kind": "test", "by.site": "south"}
    expected = confusion_matrix(tested["label"], tested["predicted"], labels=codes)
    counts = book.counts(book.chosen(choice))
    assert counts["confusion"] == expected.tolist()
    assert counts["false_alarms"] == (expected.sum(0) - expected.diagonal()).tolist()
    choice |= {"is": "PLAIN", "uncalled": "PLAIN"}
    missed = tested.query("label == 'PLAIN' and predicted != 'PLAIN'").sort_values(["p_PLAIN", "id"])
    by_patient = missed.merge(split[["id", "group"]]).groupby("group", sort=False)["id"].agg(list)
    assert book.rows["id"][book.ordered(book.chosen(choice), choice)].tolist() == by_patient.sum()


def test_a_cross_fitted_calibration_shows_each_case_with_its_held_out_answer(folds_run, tmp_path):
    table = noisy_copies(folds_run, tmp_path / "data", 60)
    run = medlt.calibrate(folds_run, table, out=tmp_path / "local", device="cpu")
    tested = pd.read_csv(run / "predictions.csv", dtype={"id": str}).query("split == 'test'").sort_values("id")
    book = open_casebook(run, None)
    assert book.kinds == ["test"] and book.rows["answer"].tolist() == tested["predicted"].tolist()
    assert np.allclose(book.probabilities, tested[book.task.probability_columns])
    with served(book, tmp_path) as link:
        assert Client(link)("cases/0/nearest")["cases"] == [] and Client(link).raw("images/0/thumbnail")[0] == 200


@pytest.mark.parametrize("name", ["demo_run", "folds_run"])
def test_the_nearest_cases_are_training_images_of_other_patients(name, request, tmp_path):
    run = request.getfixturevalue(name)
    split = pd.read_csv(run / "split.csv").query("split == 'train'").drop_duplicates("id").set_index("id")
    book = open_casebook(run, None)
    book.training = book.training[:40]
    with served(book, tmp_path) as link:
        while (found := Client(link)(f"cases/{book.training[0]}/nearest"))["done"] < found["total"]:
            time.sleep(0.05)
    nearest = split.loc[[book.rows["id"][book.training[0]], *(case["id"] for case in found["cases"])]]
    assert len(nearest) == 7 and nearest["group"].is_unique


def test_bad_input_gets_a_clear_message(client, tmp_path):
    table, other = tmp_path / "audit.csv", tmp_path / "other.csv"
    other.write_text("id,verdict,label,reviewer,time,note\nelsewhere,exclude,,,,\n")
    (latin := tmp_path / "latin.csv").write_text("id,verdict,reviewer\nb,exclude,Médecin\n", encoding="cp1252")
    refused = {
        "save it as 'CSV UTF-8'": (table, {"corrections": latin}),
        "is in use": (table, {"port": client.link.port}),
        "inside the data folder": (table, {"corrections": tmp_path / "data/corrections.csv"}),
        "another dataset": (table, {"corrections": other}),
        "verdict": (table, {"corrections": table}),
        "found nothing at": (tmp_path / "nothing.csv", {}),
        "is not a run": (tmp_path / "data", {}),
        "path and score": (other, {}),
        "needs alone.review.json": (shutil.copy(table, tmp_path / "alone.csv"), {}),
    }
    for message, (source, arguments) in refused.items():
        with pytest.raises(medlt.MedltError, match=message):
            medlt.review(source, no_browser=True, **arguments)


def test_a_second_round_keeps_the_first_rounds_corrections(tmp_path):
    table = make_multi_label_data(tmp_path / "data", images=60)
    before = Run(train_tiny(table, tmp_path / "before")).read_split()
    name = before.query("split == 'train' and label != ''")["id"].iloc[0]
    (file := tmp_path / "corrections.csv").write_text(f"id,verdict,label,reviewer\n{name},relabel,,first\n")
    after = train_tiny(table, tmp_path / "after", corrections=file)
    assert Path(Run(after).read_info().corrections_source) == _usual_file(after) == file
    with client_of(after, tmp_path) as client:
        assert client.give(sorted(before["id"]).index(name), "confirm")["id"] == name
    again = Run(train_tiny(table, tmp_path / "again", corrections=file)).read_split()
    assert again.set_index("id")["label"][name] == ""
