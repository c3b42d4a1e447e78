import pytest

from jitney_spec import Duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("0s", 0), ("250us", 0.00025), ("5ms", 0.005), ("1m30s", 90), ("1.5h", 5400)]
)
def test_a_duration_knows_its_length_and_keeps_its_text(text, seconds):
    assert Duration(text).seconds == pytest.approx(seconds)
    assert Duration(text) == text


@pytest.mark.parametrize("text", ["", "30", "-1s", "1d", "1 s", "1s\n"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="must be a duration with a unit"):
        Duration(text)
