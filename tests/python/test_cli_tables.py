"""Whole tables as people save them, and the commands' options for them."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import shell
from shell import refused_here, run_here
from zono.cli.conduct import Failure
from zono.cli.options import TableOptions
from zono.cli.row_reader import read_rows

pytestmark = pytest.mark.usefixtures("folder")

TABLE = [[1.5, -2.0, 3e-5], [0.1, 5.0, 6.25]]
OBJECTIVE = """real objective(const real* x, int n, GLOBAL const real* data) {
  return pow(x[0] - data[0], 2);
}"""


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.replace(" / ", "\n").encode(encoding))


def read(text, encoding="utf-8", allows_missing=False, length=None, **options):
    write("in.csv", text, encoding)
    path, tables = Path("in.csv"), TableOptions(**options)
    return read_rows(path, tables, allows_missing=allows_missing, length=length)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e-5\n0.1,5,6.25",
        "1.5, -2, 3e-5\r\n\r\n0.1, +5, 6.25\r\n,,\r\n",
        "  1.5   -2  3e-5 \r  0.1    5  6.25\r",
        "1.5\t-2\t3E-05\n0.1\t5\t6.25\n",
        "1,5\t-2\t3,0E-05\n0,1\t5\t6,25\n",
        "1,5 -2 3,0D-05\n0,1 5 6,25\n",
        "sep=;\na;b;c\n1,5;-2;3e-5\n;;\n0,1;5;6,25\n",
        '"a","b","c"\n"1.5","-2","3e-5"\n"0.1","5","6.25"\n',
        '"1.5", "-2", "3e-5"\n"0.1", "5", "6.25"\n',
        'a,b,c\n"1,5",-2,3e-5\n"0,1",5,"6,25"\n',
        "Größen, Lauf B\n\n# 2 rows\n1.5,-2,3e-5 # first\n# between\n0.1,5,6.25\n",
        ",1.5,-2,3e-5,\n,0.1,5,6.25,\n",
        ',"load\n(kN)",b,c\n0,1.5,-2,3e-5\n1,0.1,5,6.25\n',
        "Title,,,\n,a,b,c\n0,1.5,-2,3e-5\n1,0.1,5,6.25\n",
        '"a" "b" "c"\n"1" 1.5 -2 3e-5\n"2" 0.1 5 6.25\n',
        '"";"a";"b";"c"\n"1";1,5;-2;3e-05\n"2";0,1;5;6,25\n',
        "name,a,b,c,note\nÄpfel,1.5,-2,3e-5,\n#2,0.1,5,6.25,\"so, 'so'\"\n",
        "a,b,c\n1.5,-2,3e-5\n#7,8,9\n0.1,5,6.25\n\x1a",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ways_to_save_a_table(text, encoding):
    assert read(text, encoding).values.tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        (",a,b / 0,1.5,4", {}, [[1.5, 4]]),
        ('"a" "b" / "1" 1.5 4', {}, [[1.5, 4]]),
        (",0,1 / 0,1.5,4.0", {}, [[1.5, 4]]),
        ("0,1,2 / 1.5,4.0,2.5", {"has_header": True}, [[1.5, 4, 2.5]]),
        ("0,1,2 / 1.5,4.0,2.5", {"has_header": False}, [[0, 1, 2], [1.5, 4, 2.5]]),
        ("0 / 1.5 / 2.5", {"length": 2}, [[1.5], [2.5]]),
        ("0 / 1.5 / 2.5", {"length": 3}, [[0], [1.5], [2.5]]),
        ("450,500 / 1,2", {"has_header": True}, [[1, 2]]),
        ("name,450 / A,1 / B,2", {"has_header": True}, [[1], [2]]),
        ("A,1 / B,2", {"has_header": False}, [[1], [2]]),
        ("a,b,c / 0,1,2 / 3,4,5", {}, [[0, 1, 2], [3, 4, 5]]),
        ("a,b,c / 0,1,2 / 3,4,5", {"has_header": True}, [[0, 1, 2], [3, 4, 5]]),
        ("Axial load / 0 / 1.5", {}, [[0], [1.5]]),
        ("a,b / NA,NA / 1,2", {}, [[nan, nan], [1, 2]]),
        ("a,b / , / 1, /  / nan,2 / ,", {}, [[nan, nan], [1, nan], [nan, 2], [nan, nan]]),
        ('a / "" / 1', {}, [[nan], [1]]),
        ("a / \u22121.5 / 2", {}, [[-1.5], [2]]),
        ("a,b / True,1 / FALSE,inf", {}, [[1, 1], [0, np.inf]]),
        ("name,a / #1,5 / B,6", {}, [[5], [6]]),
        ("a\tb / 1,500\t2", {"decimal": "."}, [[1500, 2]]),
        ("a\tb / 1,500\t2", {"decimal": ","}, [[1.5, 2]]),
        ("a\tb / " + "1,500\t2 / " * 50 + "1\t0.5", {}, [[1500, 2]] * 50 + [[1, 0.5]]),
        ("a;b / " + "1.500;2 / " * 50 + "1;0,5", {}, [[1500, 2]] * 50 + [[1, 0.5]]),
        ('a,b / "1,250.5",2', {}, [[1250.5, 2]]),
        ("a;b / 1 250,5;1.000", {}, [[1250.5, 1000]]),
        ("load / 1\u00a0250,5 / 2,25", {"decimal": ","}, [[1250.5], [2.25]]),
        ("load / 1,5 / 2 / 2,25", {"decimal": ","}, [[1.5], [2], [2.25]]),
        ("load / 1,5 / 2,25", {"decimal": "."}, [[1, 5], [2, 25]]),
        ("a,note / " + "1, / " * 50 + "1,late", {}, [[1]] * 51),
        ("version,a / 1.5,2 / 1.25,3", {"id": "version"}, [[2], [3]]),
    ],
)
def test_the_values_of_a_table(text, options, values):
    assert_array_equal(read(text, allows_missing=True, **options).values, values, strict=False)
    assert read(text, allows_missing=True, **options).values.shape == np.shape(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b /  1,2 /  / 3,4,5 / 6,7", "line 4 has 3 cells"),
        ("1,2 / # no / 3 / 6,7", "line 3 has 1 cells"),
        ("name,a / A,1 / B,2,3", "line 3 has 3 cells"),
        ("1 2 3 / 4 5\u00a0600", "line 2 has 2 cells"),
        ("1,2 / 3,", "line 2 has in column 2 nothing"),
        ("1, / 3,4", "line 1 has in column 2 nothing"),
        ("1,2 / #N/A,4 / 5,6", "line 2 has in column 1 '#N/A'"),
        ("1,2 / #DIV/0!,4 / 5,6", "line 2 has in column 1 '#DIV/0!'"),
        ("1,2 / 3,nan", "line 2 has in column 2 'nan'"),
        ("a,b / NA,NA / 1,2", "line 2 has in column 1 'NA'"),
        ("a / <0.1 / 2", "line 2 has in column 1 '<0.1'"),
        ("a,b / 5%,6% / 2,3", "line 2 has in column 1 '5%'"),
        ("a,b / 1,x / 2,3", "line 2 has in column 2 'x'"),
        ("O.5,1", "line 1 has in column 1 'O.5'"),
        ("date,a / 2024-05-01,1", "line 2 has in column 1 '2024-05-01'.*--id"),
        ("0.5;1 / 1,25;2", "line 2 has in column 1 '1,25', but other cells"),
        ("a\tb / 1,500\t2", "line 2 has '1,500'.*--decimal"),
        ("load / 1,5 / 2,25", "line 2 is '1,5'.*--decimal"),
        ("0,1,2 / 1.5,4.0,2.5", "line 1 may be .*--header or --no-header"),
        ("A title / 0,1,2 / 1.5,4.0,2.5", "line 2 may be"),
        ('1,2 / 3,"4 / 5",6 / 7,8', "line 2 "),
        ('1,2 / 3,"4 / 5,6', "line 2 opens a quote"),
        ("PK\3\4\0\0", "is not text"),
        ("a,b\n", "no row of numbers"),
        ("", "is empty"),
    ],
)
def test_a_bad_table_names_its_line(text, message):
    with pytest.raises(Failure, match=f"in.csv: .*{message}"):
        read(text)


NAMES = st.from_regex(r"[A-Zb-dä][a-z0-9 ,;\"=_-]{0,8}x", fullmatch=True)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9999, 9999)


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(NAMES, NUMBERS, NUMBERS), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    place=st.integers(0, 2),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, delimiter, quoting, place):
    path = tmp_path_factory.mktemp("table") / "in.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        for name, *numbers in [("name", "a", "b"), *rows]:
            writer.writerow([*numbers[:place], name, *numbers[place:]])
    values, names = read_rows(path, TableOptions(id="name"))
    assert list(names.cells) == [row[0] for row in rows]
    assert values.tolist() == [list(row[1:]) for row in rows]


def test_all_digits_are_read_in_every_block(rng):
    values = rng.standard_normal((20_000, 2)) * 10.0 ** rng.integers(-300, 300, (20_000, 2))
    lines = [f"{a!r},{b!r}" for a, b in values.tolist()]
    lines[-1] = lines[-1].replace("e", "D")
    assert_array_equal(read("\r\n".join(lines)).values, values)


@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize(
    ("delimiter", "spelling"), [(",", "{}.5"), (";", "{},5"), (" ", '"{}.5"'), ("\t", " {}.5 ")]
)
def test_long_rows_are_read_as_short_ones_are(count, delimiter, spelling):
    width = 3001
    values = np.arange(count * width).reshape(count, width)
    header = ['""', *(f"column{column}" for column in range(width)), "kind", "name"]
    rows = [
        [str(row), *map(spelling.format, numbers), "Größe", f'"{row}{delimiter}"']
        for row, numbers in enumerate(values.tolist())
    ]
    text = "".join(delimiter.join(cells) + "\r\n" for cells in [header, *rows])
    Path("in.csv").write_bytes(text.encode())
    found, names = read_rows(Path("in.csv"), TableOptions(id="NAME"))
    assert_array_equal(found, values + 0.5)
    assert list(names.cells) == [f"{row}{delimiter}" for row in range(count)]


def test_a_fault_in_a_long_row_is_named():
    with pytest.raises(Failure, match="line 1 has in column 9001 '5%'"):
        read("1.5," * 9000 + "5%,2")


def test_a_huge_table_is_refused():
    with Path("in.csv").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(Failure, match="1000000001 bytes"):
        read_rows(Path("in.csv"), TableOptions())


def test_too_many_rows_are_refused_before_any_is_kept():
    Path("in.csv").write_bytes(b"1,2\n" * (10**7 + 1))
    script = """
        from pathlib import Path
        from zono.cli.conduct import Failure
        from zono.cli.options import TableOptions
        from zono.cli.row_reader import read_rows
        try:
            read_rows(Path("in.csv"), TableOptions())
            raise SystemExit("it was read")
        except Failure as failure:
            assert "10^7 rows" in str(failure)
        assert int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) < 200_000
    """
    shell.run_script(script)


def test_minimize_writes_the_names_first(device, capfdbinary):
    Path("f.c").write_text(OBJECTIVE)
    names = ["007", 'a, "b"', "=1+1", "-5", "two\nlines", "\rx", "", "Größe"]
    with Path("data.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([("a", "@name"), *enumerate(names)])
    line = f"minimize f.c --x0 9 --data data.csv --id @name --device {device}"
    run_here(line)
    printed = capfdbinary.readouterr().out
    run_here(f"{line} -o out.csv")
    assert Path("out.csv").read_bytes() == b"\xef\xbb\xbf" + printed
    header, *rows = csv.reader(io.StringIO(printed.decode(), newline=""))
    assert header == ["'@name", "x0", "fun", "status"]
    assert [row[0] for row in rows] == [
        f"'{name}" if name[:1] in ("=", "\r") else name for name in names
    ]
    assert_allclose([float(row[1]) for row in rows], range(8), atol=1e-6)
    refused_here(f"{line} -o out.npy", "out.npy", "--id")
    refused_here(line.replace("@name", "absent"), "data.csv", "'absent'")
    refused_here("minimize f.c --x0 9 --id 1", "--id")


def test_a_shared_row_never_loses_its_first_number():
    Path("f.c").write_text(OBJECTIVE.replace("data)", "data, GLOBAL const real* shared)"))
    write("data.csv", "450,500 / 1,2")
    write("times.csv", "0 / 0.5 / 1.5")
    line = "minimize f.c --x0 9 --data data.csv --shared times.csv"
    refused_here(line, "times.csv", "0.0")
    refused_here(f"{line} --header", "times.csv", "0.0")


def test_solve_takes_the_size_as_a_hint_and_keeps_names(capfd):
    scipy.io.mmwrite("a.mtx", 4 * sp.eye(2))
    for text, expected in [
        (",load / 0,2 / 1,4", "0.5 / 1.0"),
        ("0 / 2.0 / 4.0", "0.5 / 1.0"),
        ("0 / 2.0", "0.0 / 0.5"),
    ]:
        write("b.csv", text)
        run_here("solve a.mtx b.csv -o x.csv")
        assert Path("x.csv").read_text().splitlines() == expected.split(" / ")
    write("b.csv", "Größe 1;2 / B;4,0", "cp1252")
    run_here("solve a.mtx b.csv -o x.txt --id 1")
    assert Path("x.txt").read_bytes() == '"Größe 1" 0.5\nB 1.0\n'.encode("cp1252")
    assert capfd.readouterr() == ("residual 0.0\n" * 4, "")
