"""The sweep covers every public name, and each of its calls runs."""

import pytest

from asv_bench.sweep.__main__ import report, run_once
from asv_bench.sweep.families import NAMES, subjects_of
from asv_bench.sweep.timing import Timing

SUBJECTS = [subject for family in NAMES for subject in subjects_of(family)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("subject", SUBJECTS, ids=str)
def test_subject_runs(subject):
    assert run_once(subject)


def test_the_report_counts_losses_and_steep_growth():
    fine = Timing("svm.SVC", "300x10 float64", "fit", 1.0, 2.0, False, 12.0, 10.0)
    assert report([fine, fine._replace(peer_seconds=None)], n_worst=1) == 0
    assert report([fine._replace(peer_seconds=0.9), fine._replace(growth=90.0)], n_worst=1) == 2
