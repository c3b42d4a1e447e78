from jitney_operator import kinds
from jitney_operator.handlers import Models
from jitney_operator.kinds import Key
from tests.unit.jitney_operator.samples import autoscaler, document, live_deployment, model

KEY = Key("team", "model")


def test_a_change_concerns_the_models_that_own_it_read_it_or_are_scaled_by_it():
    models = Models()
    assert models.concerned_by(kinds.MODEL, document("configmap://code/model.py")) == {KEY}

    assert models.concerned_by(kinds.DEPLOYMENT, live_deployment(model())) == {KEY}
    assert models.concerned_by(kinds.AUTOSCALER, autoscaler()) == {KEY}
    assert models.concerned_by(kinds.CONFIG_MAP, {"metadata": {"namespace": "team", "name": "code"}}) == {KEY}
    assert models.concerned_by(kinds.CONFIG_MAP, {"metadata": {"namespace": "other", "name": "code"}}) == set()

    assert models.concerned_by(kinds.MODEL, document(), deleted=True) == {KEY}
    assert models.concerned_by(kinds.DEPLOYMENT, live_deployment(model())) == set()
