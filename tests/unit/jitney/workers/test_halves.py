from jitney.formats.hooks import HookedModel
from jitney.workers.halves import Halves


def test_a_very_quick_model_is_searched_in_its_worker_until_too_many_requests_fail():
    class Model:
        def predict(self, batch):
            calls.append(len(batch))
            return [float(batch.pop(0)) for _ in range(len(batch))]

    calls, halves, error = [], Halves(HookedModel(Model())), ValueError()
    good, bad = ((("text/plain", text), None) for text in (b"1", b"x"))
    assert halves.search([good, bad], error) is None
    halves.succeeded(rows=1000, seconds=1e-5)
    *results, failure = halves.search([good] * 7 + [bad], error)
    assert (results, failure.status, calls) == ([1.0] * 7, 500, [4, 4, 2, 2, 1, 1])
    assert halves.search([bad] * 32, error) is None
    assert halves.search([good, bad], error) is None
