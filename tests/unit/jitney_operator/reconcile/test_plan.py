from dataclasses import replace

import pytest

from jitney_operator import kinds
from jitney_operator.manifests.metadata import owned_by
from jitney_operator.manifests.model_copy import model_copy
from jitney_operator.observed import Observed
from jitney_operator.reconcile.plan import Apply, Delete, Scale, plan
from jitney_operator.settings import Images
from tests.unit.jitney_operator.samples import IMAGES, autoscaler, live_deployment, model, running

SCALING = {"minReplicas": 2, "maxReplicas": 5}


def applied(planned, kind):
    return next((each.manifest for each in planned.changes if isinstance(each, Apply) and each.kind == kind), None)


def counts(planned):
    return [each.manifest["spec"]["replicas"] for each in planned.changes if isinstance(each, Scale)]


def deleted(planned):
    return [each.live for each in planned.changes if isinstance(each, Delete)]


def image(planned):
    return applied(planned, kinds.DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0]["image"]


def test_a_new_deployment_starts_at_its_count_and_then_hands_it_over():
    wanted = model(scaling=SCALING)
    assert applied(plan(wanted, Observed(), IMAGES), kinds.DEPLOYMENT)["spec"]["replicas"] == 2
    assert counts(plan(wanted, Observed(deployment=live_deployment(wanted, 2, handed_over=False)), IMAGES)) == [2]


def test_a_spec_change_leaves_the_count_to_the_autoscaler():
    planned = plan(model(scaling=SCALING, latencyTarget="1s"), running(model(scaling=SCALING), 4), IMAGES)
    assert "replicas" not in applied(planned, kinds.DEPLOYMENT)["spec"]
    assert counts(planned) == []


@pytest.mark.parametrize(("live", "suspend", "wanted"), [(0, False, 2), (9, False, 5), (3, True, 0)])
def test_a_count_that_no_autoscaler_would_choose_is_corrected(live, suspend, wanted):
    assert counts(plan(model(scaling=SCALING, suspend=suspend), running(model(), live), IMAGES)) == [wanted]


def test_a_rival_autoscaler_keeps_its_count_and_ours_goes():
    ours = autoscaler("model")
    observed = running(model(), 9, autoscaler=ours, rival_autoscalers=[autoscaler()])
    planned = plan(model(scaling=SCALING), observed, IMAGES)
    assert (counts(planned), deleted(planned)) == ([], [ours])


def test_a_new_default_image_waits_for_the_next_change():
    newer = Images("runtime:newer", None)
    assert image(plan(model(), running(model()), newer)) == IMAGES.cpu
    assert image(plan(model(latencyTarget="1s"), running(model()), newer)) == newer.cpu


def test_a_gpu_model_gets_the_gpu_image_or_is_told_that_there_is_none():
    wanted = model(gpu={"count": 1})
    assert image(plan(wanted, Observed(), IMAGES)) == IMAGES.gpu
    assert plan(wanted, Observed(), replace(IMAGES, gpu=None)).obstacle.reason == "NoGpuImage"


def test_a_gpu_under_resources_is_refused_since_it_would_be_hidden():
    planned = plan(model(resources={"limits": {"nvidia.com/gpu": 1}}), Observed(), IMAGES)
    assert "use spec.gpu" in planned.obstacle.message
    assert planned.changes == []


def test_a_spec_that_cannot_be_built_can_still_be_suspended():
    planned = plan(model("configmap://absent", suspend=True), running(model()), IMAGES)
    assert (planned.obstacle.reason, counts(planned)) == ("ModelNotFound", [0])


@pytest.mark.parametrize(("metadata", "reason"), [({}, "NameTaken"), (owned_by(model()), "Replacing")])
def test_nothing_is_written_while_the_name_is_in_use(metadata, reason):
    planned = plan(model(), Observed(namesakes=[{"kind": "Service", "metadata": metadata}]), IMAGES)
    assert (planned.obstacle.reason, planned.changes) == (reason, [])


def test_an_old_copy_of_a_config_map_goes_only_after_the_rollout():
    wanted, source = model("configmap://code"), {"data": {"model.py": "new"}}
    old, new = model_copy(wanted, {"data": {"model.py": "old"}}), model_copy(wanted, source)
    live = live_deployment(wanted, copy_name=new["metadata"]["name"])
    observed = Observed(deployment=live, source=source, copies=[old, new])
    assert deleted(plan(wanted, observed, IMAGES)) == [old]

    live["status"]["replicas"] = 2
    assert deleted(plan(wanted, observed, IMAGES)) == []
