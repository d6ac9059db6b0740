"""A checkpoint names the values of the columns that it learns, so it learns none about people."""

import pytest

from l3.data.labelling.columns import why_unused


@pytest.mark.parametrize(
    "name", ["surname", "first_name", "date_of_birth", "ssn", "doctor_id", "zip_code", "ip"]
)
def test_a_column_about_a_person_is_not_learnt(name):
    assert why_unused(name, ["a", "b"], 40)


@pytest.mark.parametrize("name", ["colour_name", "tip", "first_axis", "birth_weight"])
def test_a_column_that_describes_the_images_is_learnt(name):
    assert why_unused(name, ["a", "b"], 40) is None
