from dataclasses import replace

import numpy as np
import pytest
from helpers import Interrupt, drawn_images

from fairteach.fit.settings import Goal
from fairteach.fit.students import Versions, logits
from fairteach.gft.calibration import MAX_OFFSET, CalibratedTeacher, Calibration, matching_offset
from fairteach.gft.mix.search import search
from fairteach.gft.students import ImageVersions
from fairteach.metrics.criteria import confusion, gap
from fairteach.training.device import CPU


def test_the_offset_is_the_shift_between_two_classifiers_and_is_bounded(rng):
    head = rng.normal(size=500)
    assert matching_offset(head, head - 0.7) == pytest.approx(-0.7)
    assert matching_offset(head, head + 50) == MAX_OFFSET
    assert matching_offset(head, head - 50) == -MAX_OFFSET


def test_the_search_makes_the_corrected_student_fair_and_not_the_plain_one(versions, params):
    goal = Goal(criterion="equalized_odds", max_gap=0.08)
    offsets = np.array([[1.0, 1], [0, 0]])
    result = search(versions, goal, params.gft_tuned, l2=1, seed=0, offsets=offsets)
    logit = logits(result.student.parameters, versions.real)

    def gap_of(values):
        return gap(confusion(versions.label, values > 0, versions.group, 2), goal.criterion)

    corrected = gap_of(logit + offsets[versions.group, versions.label])
    plain = gap_of(logit)
    assert corrected <= 0.08 < plain


@pytest.mark.slow
def test_a_calibrated_teacher_resumes_on_either_side_of_its_calibration(params, rng):
    rows, images, _ = drawn_images(200, seed=1)
    features = rng.normal(size=(400, 2, 3)) + np.tile(rows.label, 2)[:, None, None]
    head = Versions(features, np.tile(rows.label, 2), np.tile(rows.group, 2))
    train = ImageVersions(*drawn_images(128))
    student = replace(params.images.student, epochs=1)
    goal = Goal(criterion="summed_odds", max_gap=0.1)
    calibration = Calibration(1, head, train, images, student, goal, CPU, seed=0)

    def teacher():
        return CalibratedTeacher(calibration, replace(params.images.gft, episodes=8))

    whole = teacher()
    whole.learn()
    assert whole.history["offsets"].all()
    for interrupt in map(Interrupt, (3, 5)):
        teacher().learn(interrupt)
        resumed = teacher()
        resumed.learn(interrupt)
        np.testing.assert_equal(resumed.state(), whole.state())
