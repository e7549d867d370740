import pytest

from depbuild.channel.index import Index


def index_of(times):
    """From file names such as a-1-x.conda to their timestamps."""
    keys = ("name", "version", "build")
    records = {
        name: dict(zip(keys, name.split(".")[0].split("-"), strict=True), timestamp=time)
        for name, time in times.items()
    }
    return Index.empty("linux-64").with_records(records)


def test_the_build_that_became_current_last_is_current_in_all_its_formats():
    index = index_of(
        {"a-2-x.conda": 1000, "a-1-y.conda": 2000, "a-1-y.tar.bz2": 2000, "b-1-x.conda": 3000}
    )
    assert index.current("a") == ["a-1-y.conda", "a-1-y.tar.bz2"]
    assert index.current("a", "2") == ["a-2-x.conda"]
    assert index.current("c") == []


def test_builds_of_one_second_have_an_order_but_none_is_current():
    index = index_of({"a-1-x.conda": 1000, "a-1-y.conda": 1999})
    assert index.history("a") == [["a-1-y.conda"], ["a-1-x.conda"]]
    assert index.current("a") == []


@pytest.mark.parametrize("times", [(1000, 3000), (3000, 1000)])
def test_a_file_that_is_listed_twice_has_the_later_time(times):
    first, second = (index_of({"a-1-x.conda": time}) for time in times)
    assert first.with_records(second.records) == index_of({"a-1-x.conda": 3000})
