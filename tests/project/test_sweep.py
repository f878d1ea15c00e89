"""The sweep covers every public name, and each of its calls runs."""

import re

import pytest

from asv_bench.sweep.__main__ import report, run_once
from asv_bench.sweep.families import NAMES, subjects_of
from asv_bench.sweep.timing import Timing
from tests.contract.catalogue import PUBLIC

SUBJECTS = [subject for family in NAMES for subject in subjects_of(family)]
DOES_NO_WORK = {"InertiaCurve", "BiasVariance", "BootstrapResult", "set_threads"}


def test_every_public_name_is_swept():
    missing = PUBLIC.keys() - {f"fastml.{subject.path}" for subject in SUBJECTS}
    assert {path.rpartition(".")[2] for path in missing} == DOES_NO_WORK


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("subject", SUBJECTS, ids=str)
def test_subject_runs(subject):
    assert run_once(subject)


def test_the_report_lists_the_worst_lead_and_steep_growth(capsys):
    fine = Timing("fine", "300x10 float64", "fit", 1.0, 2.0, False, 12.0, 10.0)
    slow = fine._replace(subject="slow", peer_seconds=0.9)
    steep = fine._replace(subject="steep", peer_seconds=None, growth=90.0)
    report([fine, slow, steep], n_worst=1)
    text = capsys.readouterr().out
    assert "3 timings, 2 beside a peer, 1 slower" in text
    assert re.findall(r"(\w+) fit", text) == ["slow", "steep"]
