from itertools import product

import pytest

from nnspec.module.lists import appended, inserted, numbered, removed

ITEMS = ["x", "y", "z"]


@pytest.mark.parametrize("index", range(-5, 6))
def test_an_insertion_goes_where_a_python_list_puts_it(index):
    right = ITEMS.copy()
    right.insert(index, "new")
    assert list(inserted(numbered(ITEMS), index, "new").items()) == list(
        zip("0123", right, strict=True)
    )


def test_appending_loses_no_member_whatever_the_names_are():
    for names in product("0123a", repeat=3):
        members = dict(zip(names, ITEMS, strict=True))
        assert list(appended(members, "new").items())[:-1] == list(members.items())


def test_appending_after_a_removal_gives_names_without_a_gap():
    assert appended(removed(numbered(ITEMS), [0]), "new") == {"0": "y", "1": "z", "2": "new"}
