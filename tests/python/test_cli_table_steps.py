"""Each step of the table reader, on a table of cases. A / stands between lines."""

import math

import pytest

from zono.cli.tables.cells import Kind, choose_mark, kind_of, read_cell
from zono.cli.tables.columns import choose_columns, find_column, index_columns, survey_columns
from zono.cli.tables.delimiter import detect_delimiter
from zono.cli.tables.header import find_headers, find_start, is_pandas_header, may_be_header
from zono.cli.tables.lines import lines_of, split, unquoted, without_last_comment
from zono.cli.tables.rows import row_of, width_of_numbered_rows
from zono.cli.tables.strings import packed
from zono.cli.tables.writer import as_text


def lines(text):
    return list(enumerate(text.split(" / "), 1))


def rows(text, delimiter=","):
    return [row_of(line, row, delimiter) for line, row in lines(text)]


@pytest.mark.parametrize(
    ("cell", "by_point", "by_comma"),
    [
        (" +12 ", 12, 12),
        ("2.5", 2.5, None),
        ("0,500", None, 0.5),
        ("1,25", None, 1.25),
        ("1,500", 1500, 1.5),
        ("1.500", 1.5, 1500),
        ("1234,500", None, 1234.5),
        ("1,250.5", 1250.5, None),
        ("1.250,5", None, 1250.5),
        ("1,250,000", 1250000, None),
        ("1 250,5", None, 1250.5),
        ("1\u202f250.5", 1250.5, None),
        ("1\udca0250", 1250, 1250),
        ("\u22121.5e\u22121", -0.15, None),
        ("4.0D+02", 400, None),
        ("1,250E3", None, 1250),
        (".5", 0.5, None),
        ("-Inf", -math.inf, -math.inf),
        ("TRUE", 1, 1),
        ("false", 0, 0),
        *((cell, None, None) for cell in ("1_0", "0x10", "1,25,000", "12 34", "1 250,000.5", ".")),
    ],
)
def test_reading_a_cell(cell, by_point, by_comma):
    assert (read_cell(cell, "."), read_cell(cell, ",")) == (by_point, by_comma)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        (Kind.NUMBER, ["1,5", "1.5", "inf", "True"]),
        (Kind.MISSING, ["", " ", "nan", "NaN", "NA", "N/A", "n/a", "NULL", "None", "#N/A"]),
        (
            Kind.FAULTY,
            [
                "<0.1",
                "5%",
                "(1.5)",
                "$ 5",
                "5 €",
                "\udc805",
                "1.5*",
                "\uff11\uff0e\uff15",
                "#DIV/0!",
                "####",
            ],
        ),
        (Kind.WORD, ["a", "Na", "#1", "Größe", "\udcc4pfel", "\udccf\udcf0 1", "x 1"]),
        (Kind.OTHER, ["450nm", "450 nm", "2024-05-01", "12:30", "1/s", "%", "-", "=1+1"]),
    ],
)
def test_the_kind_of_a_cell(kind, cells):
    assert {cell: kind_of(cell) for cell in cells} == dict.fromkeys(cells, kind)


@pytest.mark.parametrize(
    ("cells", "delimiter", "stated", "mark"),
    [
        ("1 / 2", ";", None, "."),
        ("1.500", ";", None, "."),
        ("1,500", ";", None, ","),
        ("1,500 / 2.5", ";", None, "."),
        ("1.500 / 0,500", "\t", None, ","),
        ("1,500", "\t", ",", ","),
        ("1,500", ";", ".", "."),
        ("1.500", "\t", ",", ","),
        ("2.5", "\t", ",", "."),
        ("7 / 1,500", "\t", None, None),
        ("7 / 1,500", ",", None, None),
        ("1.500 / 1,500", ";", None, None),
    ],
)
def test_choosing_the_decimal_mark(cells, delimiter, stated, mark):
    if mark is None:
        with pytest.raises(ValueError, match=r"line 2 has '1,500'.*--decimal"):
            choose_mark(lines(cells), delimiter, stated)
    else:
        assert choose_mark(lines(cells), delimiter, stated) == mark


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        (["1\r", "\n2\r3", "4\n"], [(1, "1\r\n"), (2, "2\r"), (3, "34\n")]),
        (['"a\n', 'b",1\n2'], [(1, '"a\nb",1\n'), (3, "2")]),
        (['5" pipe,1\n# a,"b\n'], [(1, '5" pipe,1\n'), (2, '# a,"b\n')]),
    ],
)
def test_blocks_become_lines(blocks, expected):
    assert list(lines_of(blocks)) == expected


@pytest.mark.parametrize(
    ("text", "delimiter", "cells"),
    [
        ("1, 2,\r\n", ",", ["1", " 2", ""]),
        (' "a, ""b""" ,"",2', ",", ['a, "b"', "", "2"]),
        ('  "a  b"\t 2 ', " ", ["a  b", "2"]),
        ("1,2 # note, 3", ",", ["1", "2"]),
        ("1,NA # note", ",", ["1", "NA"]),
        ("1\t2\t#note", "\t", ["1", "2"]),
        ("1\t#3\t#N/A", "\t", ["1", "#3", "#N/A"]),
        ('sample #2,"1 # a",1', ",", ["sample #2", "1 # a", "1"]),
    ],
)
def test_a_line_becomes_cells(text, delimiter, cells):
    assert list(map(unquoted, split(without_last_comment(text), delimiter))) == cells


@pytest.mark.parametrize(
    ("text", "decimal", "delimiter"),
    [
        ("1,5 / 2,25", None, ","),
        ("1,5 / 2,25", ",", " "),
        ("load / 1,5 / 2,25", ".", ","),
        ("a,b / 1,5 / 2,25", ",", ","),
        ("# two columns / 1,5 / 2,25", None, ","),
        ("1,5;2,5 / 3,5;4,5", None, ";"),
        ("1,5 2,5 / 3,5 4,5", None, " "),
        ("1,200,300 / 2,400,500", ",", ","),
        ("1, 2, 3 / 4, 5, 6", ",", ","),
        ('"a;b" 1 / "c;d" 2', None, " "),
        ("True\tFalse", None, "\t"),
        ("load / 1,5 / 2,25", None, None),
        ("load / 2 / 1,5", None, None),
        ("# load / 1.250,5", None, None),
        ("10,5 200,25 / 11,5 300,75", None, None),
    ],
)
def test_detecting_the_delimiter(text, decimal, delimiter):
    if delimiter is None:
        with pytest.raises(ValueError, match=r"line \d is .*--decimal"):
            detect_delimiter(lines(text), decimal)
    else:
        assert detect_delimiter(lines(text), decimal) == delimiter


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("name,a / #1,2 / B,3", 2),
        ("Title / #1,2,3 / #2,4,5", 3),
        ("a,b / #1,2 / 3,4", None),
    ],
)
def test_when_a_hash_starts_a_row(text, width):
    assert width_of_numbered_rows(lines(text), ",") == width


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("1,2", 1),
        ("Title / a,b / m,s / 1,2", 4),
        ("450nm,2024-05-01 / 1,2", 2),
        ("a / <0.1 / 2", 2),
        ("a,b / NA,NA / 1,2", 2),
        ("a,b / NA,NA", 2),
        ("a,b / ?,null / 1,2", 2),
        ("a,b / , / 1,2", 2),
        ("name,a,b / A,NA, / B,, / C,1,2", 2),
        ("name,note,a / A,text,NA / B,,1", 2),
        ("a,b / m,NA / 1,2", 3),
        ("a,b / -,- / 1,2", 3),
        (",a / 0, / 1,", 2),
        ("a / True / 2", 2),
    ],
)
def test_where_the_data_starts(text, line):
    assert find_start(rows(text)) == line


@pytest.mark.parametrize(
    ("above", "data", "names"),
    [
        ("a, b", "1,2", ["a", "b"]),
        ("a,b,", "1,2", ["a", "b"]),
        ("a,b", "1,5, / 2,6,", ["a", "b", ""]),
        ("a,b", "1,5,6 / 2,7,8", ["", "a", "b"]),
        ('"a"', '"7",5 / "x",6', ["", "a"]),
        ("a", "1,5.5 / 2,6.5", None),
        ("a,b", "3,5,6 / 4,7,8", None),
        ('"Title"', '"7","5"', None),
        ("Title,,", "1,2,3", None),
    ],
)
def test_finding_the_header(above, data, names):
    header, *sample = rows(f"{above} / {data}")
    assert [row.cells for row in find_headers([header], sample)] == ([names] if names else [])


@pytest.mark.parametrize(
    ("text", "is_doubtful"),
    [
        ("0,1,2 / 4,5,6", True),
        ("0,1,2, / 4,5,6,", True),
        ("0,1,2", False),
        ("0.0,1,2 / 4,5,6", False),
        ("0,1 / 1.5,1e-05 / ,2.5", True),
        ("0,1 / 1.5,2.5 / 1,0", False),
        ("0 / 1.5", True),
        ("0 / 1", False),
        ("A,450 / B,1.5", True),
        ("id,450 / 3,1.5 / 8,2.5", True),
        (",450 / 3,1.5 / 8,2.5", True),
        (",450 / 8,1.5 / 3,2.5", False),
        (",450 / 0.5,1.5", False),
        ("NA,450 / 1,1.5", False),
    ],
)
def test_what_may_be_a_header_of_numbers(text, is_doubtful):
    first, *below = rows(text)
    assert may_be_header(first, below) == is_doubtful


def test_pandas_header():
    found = [is_pandas_header(row) for row in rows(",0 / ,0,1,2 / ,1,2 / 0,1")]
    assert found == [True, True, False, False]


@pytest.mark.parametrize(
    ("headers", "data", "allows_missing", "columns"),
    [
        (",a,b", "0,1,2", True, [1, 2]),
        (",Unnamed: 0,a", "0,0,2", True, [2]),
        ("t,a / ,m", "0,1", True, [0, 1]),
        ("a,b,", "1,2,", True, [0, 1]),
        ("a,b,", "1,2,3", True, [0, 1, 2]),
        ("a,b,c", "1,2,", True, [0, 1, 2]),
        ("a,b,c", "1,NA, / 2,NA,", True, [0, 1, 2]),
        ("a,b,c", "1,,2 / 3,#4,5 / 6,True,7", True, [0, 2]),
        ("a,b", "1,x / 2,3", True, [0, 1]),
        ("a,b", "1,#DIV/0!", True, [0, 1]),
        ("a,b", "1,2024-05-01", True, [0, 1]),
        (None, ",1,2,", True, [0, 1, 2, 3]),
        (None, ",1,2,", False, [1, 2]),
        (None, "1,x / 2,y", False, [0, 1]),
    ],
)
def test_choosing_the_columns(headers, data, allows_missing, columns):
    headers, data = rows(headers) if headers else [], rows(data)
    own = range(len(index_columns(headers)), len(data[0].cells))
    contents = survey_columns(data, own, own.stop)
    assert list(choose_columns(own, headers, contents, allows_missing=allows_missing)) == columns


@pytest.mark.parametrize(
    ("wanted", "column"),
    [("b", 2), ("1", 1), ("3", 2), ("4", None), ("0", None), ("B", 2), ("c", None)],
)
def test_finding_a_column(wanted, column):
    assert find_column(wanted, rows("a,1,b"), 3) == column


def test_text_stays_text():
    for text in ("007", "-5", "+1.5e3", "a=b", ""):
        assert as_text(text) == text
    for text in ("=1+1", "+a", "-", "-1+2", "@cmd", "\t5", "\rx"):
        assert as_text(text) == f"'{text}"


@pytest.mark.parametrize("count", [0, 999, 1000, 1024, 1025])
def test_packed_texts_behave_as_a_list(count):
    texts = [["", "ä", "\udce4", "a\nb", str(n)][n % 5] for n in range(count)]
    kept = packed(texts)
    assert [len(kept), list(kept), list(kept[1:-1])] == [count, texts, texts[1:-1]]
    assert [kept[n] for n in range(-count, count)] == texts * 2
    with pytest.raises(IndexError):
        kept[count]
