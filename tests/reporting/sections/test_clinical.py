"""The sections that a clinician or a journal asks for, each against a count made from the run's tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from medlt.reporting.analysis import Analysis
from medlt.reporting.document import Document
from medlt.reporting.formats import html
from medlt.reporting.results import read_results
from medlt.run.notices import Notice
from medlt.run.provenance import Corrected, HeldOut, Provenance
from medlt.run.schema import SourceRun
from tests.reporting.synthetic_runs import first_page, make_run

MALIGNANT = ["MEL", "BCC"]
TELLTALE = Notice(kind="telltale_metadata", level="warning", message="The column 'site' gives the label away.")
PLAIN = {"site": {"name": "Body site", "values": {"back": "the trunk"}}}


def document(run, unit="image", order=None):
    return Document(Analysis(read_results(run).per(unit, order), images=True))


def sheet(report, name, query):
    return pd.DataFrame(report.data[name]).query(query).set_index("metric")["value"]


def scored(run, part="test"):
    rows = run.read_predictions().query("split == @part").merge(run.read_split().drop(columns=["label", "split"]))
    return rows.assign(
        sick=rows["label"].isin(MALIGNANT),
        flagged=rows["predicted"].isin(MALIGNANT),
        risk=rows["p_MEL"] + rows["p_BCC"],
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), skill=1.5, card={"plain_names": PLAIN}, notices=[TELLTALE])


@pytest.fixture(scope="module")
def report(run):
    return document(run)


def test_referral_counts_the_cancers_that_are_kept_and_missed(run, report):
    rows = scored(run).sort_values("id").drop_duplicates("group")
    rows["sure"] = [row[f"p_{row['predicted']}"] for _, row in rows.iterrows()]
    kept = rows.sort_values("sure")[round(0.3 * len(rows)) :]
    found = pd.DataFrame(report.data["referral_misses"]).query("referred == 0.3")
    assert found["value"].iloc[0] == pytest.approx((~kept["flagged"][kept["sick"]]).mean())
    melanomas = kept[kept["label"] == "MEL"]
    assert found.query("code == 'MEL'")["value"].tolist() == pytest.approx(
        [(~melanomas["flagged"]).mean(), (melanomas["predicted"] != "MEL").mean()]
    )
    assert f">{(~melanomas['flagged']).sum()} of {len(melanomas)}<" in html.render(report).decode()


def test_subgroups_give_the_alarm_s_sensitivity_specificity_and_auroc(run, report):
    rows = scored(run).query("site == 'face'")
    truth, calls = rows["sick"], rows["risk"] >= report.data["thresholds"][0]["threshold"]
    found = sheet(report, "subgroups", "level == 'face' and code == 'malignant' and decision == 'target_sensitivity'")
    expected = metrics.recall_score(truth, calls), metrics.recall_score(~truth, ~calls)
    assert found.tolist() == pytest.approx([*expected, metrics.roc_auc_score(truth, rows["risk"])])


def test_calibration_is_given_for_each_question_and_for_the_answer(run, report):
    rows = scored(run)
    seen, stated = calibration_curve(rows["sick"], rows["risk"], n_bins=10)
    sizes = np.histogram(rows["risk"], np.linspace(0, 1, 11))[0]
    found = sheet(report, "calibration", "code == 'malignant'")
    assert found["calibration_error"] == pytest.approx(np.average(abs(seen - stated), weights=sizes[sizes > 0]))
    found = sheet(report, "calibration", "code == 'DF'")
    assert found["mean_probability_when_called"] == pytest.approx(rows.query("predicted == 'DF'")["p_DF"].mean())


def test_the_figures_for_a_paper_hold_the_run_s_points(run, report):
    rows, figures = scored(run), {own.name: own.points() for own in report.figures}
    assert {"precision_recall", "calibration", "decision_curves", "subgroups", "sensitivity"} < set(figures)
    curve = figures["roc"].query("series.str.startswith('Malignant') and drawn_as == 'line'")
    assert metrics.auc(curve["x"], curve["y"]) == pytest.approx(
        metrics.roc_auc_score(rows["sick"], rows["risk"]), abs=2e-3
    )
    expected = metrics.confusion_matrix(rows["label"], rows["predicted"], labels=report.results.codes)
    assert figures["confusion_matrix"]["count"].tolist() == expected.ravel().tolist()


def test_plain_names_reach_the_subgroups_and_the_warnings(report):
    page = html.render(report).decode()
    subgroups = page.split('<section id="subgroups">')[1].split("</section>")[0]
    assert "Body site" in subgroups and "the trunk" in subgroups and ">back<" not in page
    assert page.count("The column “Body site” gives") == 2


def test_by_the_worst_image_any_image_s_alarm_is_the_patient_s(run, report):
    threshold, rows = report.data["thresholds"][0]["threshold"], scored(run)
    patients = rows.groupby("group")[["sick", "risk"]].max()
    found = sheet(
        document(run, "worst", "NV,DF,BCC,MEL"), "decisions", "code == 'malignant' and decision == 'target_sensitivity'"
    )
    assert found["specificity"] == pytest.approx((patients["risk"][~patients["sick"]] < threshold).mean())


def test_the_first_page_opens_with_the_question_and_marks_its_diseases(run):
    rows, page = scored(run), first_page(run)
    flagged = round(100 * rows["flagged"][rows["sick"]].mean())
    assert f"caught? Malignant? The model flags {flagged} of 100 such images" in page
    assert page.count("lesions Malignant") == 2 and "not been tested at another clinic" in page


def test_a_held_out_site_is_named_and_set_beside_the_internal_result(tmp_path):
    provenance = Provenance(held_out=HeldOut(column="clinic", values=("B",)))
    run = make_run(tmp_path, {"NV": 60, "MEL": 60, "BCC": 30}, provenance=provenance)
    run.write_split(run.read_split().assign(clinic=lambda rows: np.where(rows["split"] == "test", "B", "A")))
    page = first_page(run)
    assert "held-out cases, where clinic is “B”" in page and "not been tested" not in page
    report = document(run)
    for side, part in (("Internal", "val"), ("External", "test")):
        rows = scored(run, part)
        found = sheet(report, "internal_external", f"cases == '{side}' and kind == 'overall'")["balanced_accuracy"]
        assert found == pytest.approx(metrics.balanced_accuracy_score(rows["label"], rows["predicted"]))


def test_an_evaluation_is_set_beside_the_test_cases_of_its_source(tmp_path):
    source = SourceRun(title="Source", group_noun="eye", has_groups=True, validation_images=9)
    run = make_run(tmp_path / "external", {"NV": 20, "MEL": 20, "BCC": 3}, kind="evaluation", source=source)
    rows = scored(make_run(tmp_path / "source", {"NV": 40, "MEL": 40, "BCC": 20}, skill=1))
    run.write_internal(rows[[*run.read_predictions().columns, "group"]])
    page = html.render(document(run)).decode()
    shared = metrics.recall_score(rows["label"], rows["predicted"], labels=["NV", "MEL"], average="macro")
    assert f"{len(rows)} test images of 20 eyes" in page and f"against <b>{shared:.0%} and" in page


@pytest.mark.parametrize(("source", "is_tried"), [({}, True), ({"folds": 3}, False), ({"cross_fitted": True}, False)])
def test_no_threshold_is_tried_on_internal_cases_that_helped_to_set_it(tmp_path, source, is_tried):
    source = SourceRun(title="Source", group_noun="eye", has_groups=True, validation_images=9, **source)
    run = make_run(tmp_path, {"NV": 20, "MEL": 200, "BCC": 20}, kind="evaluation", source=source)
    run.write_internal(scored(run)[[*run.read_predictions().columns, "group"]])
    analysis = document(run).analysis
    assert analysis.questions[0].at_target and bool(analysis.internal.questions[0].at_target) == is_tried


@pytest.mark.parametrize(("kind", "is_new"), [("seen", True), ("seen_images", False), ("init_saw_test", False)])
def test_a_stored_run_that_scored_seen_cases_is_not_called_external(tmp_path, kind, is_new):
    provenance = Provenance(held_out=HeldOut(column="clinic", values=("B",)))
    notices = [Notice(kind=kind, level="note", message="Seen.")]
    page = first_page(make_run(tmp_path, {"NV": 20, "MEL": 20}, provenance=provenance, notices=notices))
    assert ("learned from none" in page, "no external validation" in page) == (is_new, not is_new)


def test_a_stored_run_that_trained_on_its_held_out_site_does_not_deny_it(tmp_path):
    provenance = Provenance(held_out=HeldOut(column="site", values=("face",)))
    assert "learned from none" not in first_page(make_run(tmp_path, {"NV": 20, "MEL": 20}, provenance=provenance))


def test_data_that_overlapped_the_training_data_is_not_called_another_dataset(tmp_path):
    notices = [Notice(kind="seen", level="note", message="Left out.")]
    page = first_page(make_run(tmp_path, {"NV": 20, "MEL": 20}, kind="evaluation", notices=notices))
    assert "may have the same source" in page and "external validation" not in page


def test_a_cross_fitted_calibration_is_not_called_cross_validation(tmp_path):
    page = html.render(document(make_run(tmp_path, {"NV": 30, "MEL": 30}, kind="calibration", folds=5))).decode()
    assert "cross-fitted in 5 folds" in page and "its own model" not in page and "cross-validation" not in page
    assert "chose the epoch" not in page


def test_a_split_that_came_with_the_data_is_not_said_to_have_one_source(tmp_path):
    page = first_page(make_run(tmp_path, {"NV": 20, "MEL": 20}, provenance=Provenance(given_test=True)))
    assert "cannot tell whether they are from another site" in page and "not been tested" not in page


def test_model_and_reader_are_compared_on_the_cases_that_both_answered(tmp_path):
    run, rng = make_run(tmp_path, {"NV": 100, "MEL": 100, "BCC": 40}, skill=4), np.random.default_rng(0)
    split = run.read_split()
    answers = split["label"].where(rng.random(len(split)) < 0.5, rng.choice(["NV", "MEL", "?"], len(split)))
    run.write_split(split.assign(reader_label=answers))
    report, rows = document(run), scored(run).query("reader_label != '?' and sick")
    reader, model = rows["reader_label"].isin(MALIGNANT).mean(), rows["flagged"].mean()
    found = sheet(report, "reader", "code == 'malignant' and decision == 'predicted' and metric == 'sensitivity'")
    assert found.tolist() == pytest.approx([reader, model, model - reader])
    assert "Against a human reader" in first_page(run) and "reader_label" not in str(report.data["subgroups"])


@pytest.mark.parametrize("changed", [0, 5])
def test_corrections_are_counted_and_changed_test_labels_are_scored_both_ways(tmp_path, changed):
    provenance = Provenance(corrected=Corrected(relabelled=17, test_relabelled=changed))
    run = make_run(tmp_path, {"NV": 60, "MEL": 60, "BCC": 30}, provenance=provenance)
    split = run.read_split()
    if changed:
        ids = scored(run).query("label == predicted == 'MEL'")["id"][:changed]
        run.write_split(split.assign(source_label=split["label"].mask(split["id"].isin(ids), "NV")))
    report = document(run)
    assert {"change": "relabelled", "count": 17} in report.data["corrections"]
    assert ("both_labels" in report.data) == ("without." in first_page(run)) == bool(changed)
    if changed:
        rows, found = scored(run), sheet(report, "metrics", "`class` == 'overall'")
        assert found["accuracy_source_labels"] == pytest.approx((rows["source_label"] == rows["predicted"]).mean())
        assert found["accuracy"] == pytest.approx((rows["label"] == rows["predicted"]).mean())
