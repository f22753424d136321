"""pyarrow's share of the reading gives what the strict reader alone would: rows, or an error."""

import csv
import io
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpfe_ray.config import FileOptions
from cpfe_ray.data.formats import delimited, size_limits
from cpfe_ray.data.formats.plain_lines import parse_if_plain
from cpfe_ray.errors import InputError

ENDINGS = ["\n", "\r\n", "\r"]
AWKWARD = ['"', '""', ",", ";", "\t", *ENDINGS, " ", "\xa0", "\x1f", "\u2028", "\ufeff", "\0", "\\"]
PIECES = st.sampled_from(["a", "é", "中", "0.5", "NA", "007", "null", "'", "#", *AWKWARD])
CELLS = st.lists(PIECES, max_size=3).map("".join)


def read(content, batch_rows, parse=parse_if_plain, **options):
    """Return each batch as (row numbers, columns), followed by the error if there is one."""
    found = []
    with (
        patch.multiple(delimited, BATCH_ROWS=batch_rows, parse_if_plain=parse),
        patch.object(size_limits, "_BLOCK_CHARACTERS", 7),
    ):
        try:
            text = io.StringIO(content, newline="")
            table = delimited.read_delimited(text, FileOptions.checked(options))
            for numbers, columns in table.batches(range(len(table.names))):
                found.append((numbers.tolist(), [(c.type, c.to_pylist()) for c in columns]))
        except InputError as error:
            found.append((str(error), getattr(error, "row", None)))
    return found


def plain_batches(content, batch_rows, **options):
    """Check that both ways of reading agree, and return how many batches pyarrow parsed."""
    parsed = []

    def watched(*arguments):
        parsed.append(parse_if_plain(*arguments))
        return parsed[-1]

    strictly = read(content, batch_rows, lambda *_: None, **options)
    assert read(content, batch_rows, watched, **options) == strictly
    return sum(map(bool, parsed))


@st.composite
def files(draw):
    """Sound rows, and then others with stray quotes, line breaks, and fields too few or many."""
    separator, ending = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(ENDINGS))
    quoted = CELLS.map(lambda cell: '"' + cell.replace('"', '""') + '"')
    fields = st.one_of(st.sampled_from(["yes", "no", ""]), quoted, CELLS)
    widths = st.sampled_from([3] * 8 + [0, 2, 4])
    rows = draw(st.lists(widths.flatmap(lambda n: st.tuples(*[fields] * n)), max_size=6))
    sound = [("text", "label", "other"), *[("so", "yes", "1")] * 12]  # past the header's search
    return ending.join(map(separator.join, sound + rows)) + draw(st.sampled_from(["", ending]))


@pytest.mark.slow
@settings(max_examples=1500)
@given(files(), st.integers(1, 4), st.sampled_from([None, None, "none", "double"]))
def test_generated_files_give_the_same_rows_or_the_same_error(content, batch_rows, quote):
    plain_batches(content, batch_rows, read={"quote": quote})


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.lists(PIECES, min_size=1, max_size=8).map("".join), st.integers(1, 3))
def test_any_lines_that_pyarrow_parses_are_as_pythons_csv_module_has_them(content, width):
    lines = io.StringIO(content, newline="").readlines()
    if columns := parse_if_plain(lines, {"delimiter": ","}, width, range(width)):
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        assert list(map(list, rows)) == list(csv.reader(lines, strict=True))


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_file_goes_to_pyarrow_but_for_its_odd_batches(ending, separator, quoting):
    rows = [[f'so, "it"; is\t{number}', "" if number % 3 else "yes", "0,5"] for number in range(40)]
    rows[15][0], rows[25] = "two\r\nlines", ["", "", ""]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([["An export", "", ""], ["text", "label", "prob"], *rows])
    assert plain_batches(file.getvalue(), 10) == 2
    numbers = [number for batch in read(file.getvalue(), 10) for number in batch[0]]
    assert numbers == [number for number in range(3, 43) if number != 28]


def test_an_error_after_plain_batches_names_its_line_and_row():
    content = "text,label\n" + "so,yes\n" * 20 + '"two\nlines",no\n' + "so,yes\n" * 30 + '"so,no\n'
    assert read(content, 10)[-1][0].startswith("line 54 (row 53) opens a quotation")


@pytest.mark.parametrize("options", [{"escape": "backslash"}, {"quote": "'"}, {"separator": " "}])
def test_other_dialects_are_left_to_the_strict_reader(options):
    content = "text,label\n" + "so,yes\n" * 20
    assert not plain_batches(content.replace(",", options.get("separator", ",")), 5, read=options)


@pytest.mark.parametrize("quote", [None, "none"])
def test_files_as_published_are_read_the_same(public_data, quote):
    parsed = 0
    for path in sorted((public_data / "as_published").iterdir()):
        content = path.read_bytes().decode()
        names = ["text", "label", "id"][: content.partition("\n")[0].count("\t") + 1]
        options = {"quote": quote} | ({"names": names} if path.suffix != ".csv" else {})
        parsed += plain_batches(content, 50, read=options)
    assert parsed


def test_a_column_with_two_roles_is_read_for_both(cli, score_files):
    for name in "ab":
        frame = pd.read_csv(f"{name}.csv")
        predicted = frame.filter(like="prob_").idxmax(axis=1).str.removeprefix("prob_")
        frame.assign(predicted=predicted).to_csv(f"{name}.csv", index=False)
    report = cli("reference=a.csv", "platform=b.csv", "slices=[predicted]").report
    assert report.performance["b"]["accuracy"] == pytest.approx((predicted == frame.label).mean())
