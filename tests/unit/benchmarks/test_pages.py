import pytest

from benchmarks import BenchmarkError
from benchmarks.pages import spliced


def test_only_what_lies_between_the_markers_is_replaced():
    page = "Method.\n<!-- results -->\nold\n<!-- /results -->\nMore."
    assert spliced(page, "results", "new\n") == page.replace("old", "new")


def test_a_page_without_markers_is_refused():
    with pytest.raises(BenchmarkError, match="markers"):
        spliced("Method.", "results", "new\n")
