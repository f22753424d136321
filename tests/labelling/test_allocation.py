import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.labelling.allocation import allocate


def shares(total, labelled, left, spread):
    return allocate(total, *map(np.array, (labelled, left, spread))).tolist()


def test_a_first_round_is_split_equally_among_the_rows_that_there_are():
    assert shares(100, [0] * 4, [500, 4, 500, 0], [0.0] * 4) == [48, 4, 48, 0]


def test_a_later_round_brings_all_labels_into_proportion_with_the_spread():
    assert shares(310, [50, 50, 50], [999] * 3, [3.0, 1.0, 0.0]) == [250, 50, 10]


@given(
    st.integers(60, 3000),
    st.lists(
        st.tuples(st.integers(0, 500), st.integers(0, 900), st.sampled_from([0, 0.01, 1, 7.3])),
        min_size=1,
        max_size=6,
    ),
)
def test_every_row_is_given_out_and_each_stratum_gets_ten_that_it_has(total, strata):
    labelled, left, spread = zip(*strata, strict=True)
    found = shares(total, labelled, left, spread)
    assert sum(found) == min(total, sum(left))
    assert all(min(most, 10) <= rows <= most for rows, most in zip(found, left, strict=True))
