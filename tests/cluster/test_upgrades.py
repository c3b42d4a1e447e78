"""Models outlive the operator's failover, upgrade and removal."""

import shutil

import pytest
import yaml

from tests.cluster.kubectl import NEXT_OPERATOR_IMAGE, NEXT_RUNTIME_IMAGE, RUNTIME_IMAGE, CommandError, eventually, run
from tests.cluster.model import Model, puppet, resource
from tests.cluster.release import CHART, CRD, OPERATOR


@pytest.fixture
def next_chart(tmp_path):
    """A later release, whose resource has one more field."""
    chart = shutil.copytree(CHART, tmp_path / "jitney")
    crd = yaml.safe_load((chart / "templates/crd.yaml").read_text())
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["novelty"] = {"type": "boolean"}
    (chart / "templates/crd.yaml").write_text(yaml.safe_dump(crd))
    return chart


def test_one_replica_writes_and_the_other_takes_over_when_it_goes(release, model):
    model.apply(puppet()).wait_until_ready()
    leader = release.leader
    (standby,) = set(release.pods) - {leader}
    created = f"Created Deployment {model.kubectl.namespace}/model"
    assert created in release.kubectl("logs", leader)
    assert created not in release.kubectl("logs", standby)

    release.kubectl("delete", "pod", leader, "--wait=false")

    eventually(lambda: release.leader not in (leader, None))
    assert model.change(scaling={"minReplicas": 2}).wait_until_ready().status["readyReplicas"] == 2
    release.wait_until_running()


def test_a_lease_whose_holder_has_died_is_waited_out(release, model):
    release.kubectl.patch("lease", OPERATOR, {"spec": {"holderIdentity": "on-a-dead-node"}})
    eventually(lambda: release.leader in release.pods)

    model.apply(puppet(suspend=True)).wait_for("Ready", "Suspended")
    assert any("Stopped leading" in release.kubectl("logs", pod) for pod in release.pods)


def test_an_upgrade_updates_the_crd_and_restarts_a_model_only_when_asked(kubectl, release, model, caller, next_chart):
    containers = model.apply(puppet()).wait_until_ready().containers
    novel = resource("novel", puppet(novelty=True))
    with pytest.raises(CommandError, match="unknown field"):
        kubectl.apply(novel, "--dry-run=server")

    release.install(chart=next_chart, operator=NEXT_OPERATOR_IMAGE, runtime=NEXT_RUNTIME_IMAGE)

    assert kubectl.apply(novel, "--dry-run=server")["spec"]["novelty"] is True
    model.change(service={"labels": {"seen-by": "next"}}).wait_until_ready()
    assert model.containers == containers
    assert model.status["runtimeImage"] == RUNTIME_IMAGE

    kubectl("annotate", "im", model.name, "jitney.dev/restartedAt=now")
    eventually(lambda: caller.predict(model.url, {"files": []})["environment"]["USER"] == "next")
    assert model.status["runtimeImage"] == NEXT_RUNTIME_IMAGE


def test_uninstalling_deletes_no_model_and_rendered_templates_take_over(kubectl, release, model, caller):
    containers = model.apply(puppet()).wait_until_ready().containers

    release.uninstall()

    eventually(lambda: release.kubectl.find("lease,secret") == [])
    assert caller.predict(model.url)["item"] == "hello"

    rendered = list(yaml.safe_load_all(release.helm("template")))
    all_but_the_crd = yaml.safe_dump_all(each for each in rendered if each["metadata"]["name"] != CRD)
    try:
        run("kubectl", "apply", "--filename=-", stdin=release.helm("template"))
        release.wait_until_running()
        Model(kubectl, "second").apply(puppet(scaling={"maxReplicas": 2})).wait_for("Autoscaling", "FollowingLoad")
        assert model.containers == containers
    finally:
        run("kubectl", "delete", "--filename=-", "--ignore-not-found", stdin=all_but_the_crd)
