from datetime import timedelta

from jitney_operator.status.report import Report, event_for, report
from jitney_operator.verdict import stalled
from tests.unit.jitney_operator.samples import NOW, SITE, document, model, running


def conditions(status):
    return {each["type"]: each for each in status["conditions"]}


def test_a_pass_that_finds_nothing_new_changes_nothing():
    found = report(model(), running(model()), None, SITE, NOW)
    first = found.as_status(document(), NOW)
    assert found.as_status(document(status=first), NOW + timedelta(hours=1)) == first
    assert event_for(document(status=first), found.verdict, NOW) is None
    assert [name for name, each in conditions(first).items() if each["status"] == "True"] == ["Ready"]


def test_a_stalled_model_is_not_ready_and_says_if_an_earlier_version_serves():
    found = report(model(), running(model()), stalled("ModelNotFound", "It is gone."), SITE, NOW)
    said = conditions(found.as_status(document(), NOW))
    assert [said[name]["status"] for name in ("Ready", "Reconciling", "Stalled")] == ["False", "False", "True"]
    assert said["Ready"]["message"] == "An earlier version still serves. It is gone."


def test_a_long_traceback_is_cut_and_its_event_holds_the_first_line():
    verdict = stalled("LoadFailed", "no weights\n" + "x" * 100_000)
    assert len(conditions(Report(verdict).as_status(document(), NOW))["Stalled"]["message"]) < 10_000
    event = event_for(document(), verdict, NOW)
    assert (event["type"], event["message"]) == ("Warning", "no weights")
