import io
import json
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
from PIL import Image
from sklearn.metrics import confusion_matrix

import medlt
from medlt.data.corrections import read_corrections
from medlt.jobs.review import _usual_file
from medlt.reviewing.server import serving
from medlt.reviewing.sources import open_casebook
from medlt.reviewing.verdicts import Verdicts
from medlt.run.folder import Run
from tests.multi_label_data import make_multi_label_data
from tests.reviewing.support import write_audit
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

    def give(self, case, verdict, label="", reviewer="first"):
        return self("verdicts", {"case": case, "verdict": verdict, "label": label, "reviewer": reviewer})

    def pixels(self, path):
        return np.array(Image.open(io.BytesIO(self.raw(f"images/{path}")[1])))


@contextmanager
def client_of(source, folder, data=None):
    with serving(open_casebook(source, data), Verdicts(folder / "corrections.csv")) as link:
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
    assert text.startswith("id,verdict,label,reviewer,time,note\n007,relabel,'-B,'=1+1,")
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
    assert client("list?state=disputed") == [0, 4, 5]  # the last is the first image again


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
    assert counts["confusion"] is None


def test_writers_side_by_side_lose_nothing(tmp_path):
    def write(name):
        verdicts = Verdicts(tmp_path / "corrections.csv")
        rows = [verdicts.add(f"{name}{number}", "unsure", "", name, "") for number in range(6)]
        verdicts.remove(rows[2])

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
    assert book.rows["id"][book.ordered(book.chosen(choice), choice)].tolist() == missed["id"].tolist()


def test_the_nearest_cases_are_training_images_of_other_patients(demo_run, tmp_path):
    split = pd.read_csv(demo_run / "split.csv").set_index("id")
    book = open_casebook(demo_run, None)
    book.training = book.training[:40]
    with serving(book, Verdicts(tmp_path / "corrections.csv")) as link:
        while (found := Client(link)(f"cases/{book.training[0]}/nearest"))["done"] < found["total"]:
            time.sleep(0.05)
    nearest = split.loc[[book.rows["id"][book.training[0]], *(case["id"] for case in found["cases"])]]
    assert (len(nearest), set(nearest["split"]), nearest["group"].is_unique) == (7, {"train"}, True)


def test_bad_input_gets_a_clear_message(client, tmp_path):
    table, other = tmp_path / "audit.csv", tmp_path / "other.csv"
    other.write_text("id,verdict,label,reviewer,time,note\nelsewhere,exclude,,,,\n")
    refused = {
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
    Verdicts(file := tmp_path / "corrections.csv").add(name, "relabel", "", "first", "")
    after = train_tiny(table, tmp_path / "after", corrections=file)
    assert _usual_file(after) == file
    with client_of(after, tmp_path) as client:
        assert client.give(sorted(before["id"]).index(name), "confirm")["id"] == name
    again = Run(train_tiny(table, tmp_path / "again", corrections=file)).read_split()
    assert again.set_index("id")["label"][name] == ""
