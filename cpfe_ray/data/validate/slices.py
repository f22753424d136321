"""Groups a platform's rows by the values of a slice column."""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.stats.slices import Grouping


def slice_grouping(values: Sequence[str], codes: np.ndarray) -> Grouping:
    """Group rows by slice value, merging spellings such as EN and en under the commonest one.

    `codes` holds each row's index into `values`.
    """
    counts, names = np.bincount(codes, minlength=len(values)), dict[str, str]()
    for _, value in sorted(zip(counts.tolist(), values, strict=True)):
        names[spelling(value)] = value
    places = {key: place for place, key in enumerate(names)}
    recoded = np.array([places[spelling(value)] for value in values], np.int16)
    return Grouping(list(names.values()), recoded[codes])
