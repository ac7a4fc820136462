import numpy as np
import pytest

from tests.metrics.synthetic_cases import make_cases


def test_a_patient_with_two_labels_pools_into_two_cases_of_one_group():
    probabilities = [[0.6, 0.4], [0.6, 0.4], [0.0, 1.0], [0.1, 0.9], [0.8, 0.2]]
    metadata = {"sex": ["", "f", "f", "f", "m"], "site": ["arm", "leg", "arm", "ear", "ear"]}
    cases = make_cases([0, 0, 0, 1, 0], probabilities, groups=[0, 0, 0, 0, 1], **metadata)
    pooled = cases.pooled(lambda probabilities, folds: probabilities.argmax(axis=1))
    assert pooled.probabilities == pytest.approx(np.array([[0.4, 0.6], [0.1, 0.9], [0.8, 0.2]]))
    assert (pooled.labels.tolist(), pooled.images.tolist()) == ([0, 1, 0], [3, 1, 1])
    assert (pooled.predicted.tolist(), pooled.method_predicted.tolist()) == ([1, 1, 0], [0, 1, 0])
    assert (pooled.group_count, pooled.mixed_groups()) == (2, 1)
    assert pooled.metadata.to_dict("list") == {"sex": ["f", "f", "m"], "site": ["", "ear", "ear"]}
