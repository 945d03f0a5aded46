"""Table files as people save them give the numbers of the clean file, or a message."""

import bz2
import gzip
import io
import lzma
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tsnn_lab import DataWarning, InputError, read_table
from tsnn_lab.base._files import read_text
from tsnn_lab.data._columns import numeric_table, open_table

CLEAN = "a,b,c\n1.5,-2.25,3\n0.1,1234.5,7\n-7.75,0.001,9\n"
BODY = CLEAN.partition("\n")[2]
VALUES = np.array([[1.5, -2.25, 3], [0.1, 1234.5, 7], [-7.75, 0.001, 9]])
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def saved(save, *args, **options):
    buffer = io.BytesIO()
    save(buffer, *args, **options)
    return buffer.getvalue()


def assert_clean(frame, labels=("a", "b", "c")):
    assert list(frame.columns) == list(labels)
    assert set(frame.dtypes) == {np.dtype(np.float64)}
    np.testing.assert_array_equal(frame.to_numpy(), VALUES)


def test_a_lone_comma_splits_cells_unless_it_is_given_as_the_decimal_mark(read):
    assert read("8,5\n7,25\n9,75\n").values.tolist() == [[8, 5], [7, 25], [9, 75]]
    assert read("8,5\n7,25\n9,75\n", decimal=",").values.tolist() == [[8.5], [7.25], [9.75]]
    assert read("8,5\n7,05\n-9\n", decimal=",").values.tolist() == [[8.5], [7.05], [-9]]
    assert read("8,5\n7,05\n", delimiter=",").values.tolist() == [[8, 5], [7, 5]]


NAMED = {
    "clean": CLEAN,
    "no last line end": CLEAN.strip(),
    "decimal commas": GERMAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "padded": CLEAN.replace(",", " , "),
    "commas and tabs": CLEAN.replace(",", ",\t"),
    "pipes": CLEAN.replace(",", "|"),
    "markdown": "|a|b|c|\n|---|---|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
    "sep line": "sep=;\n" + GERMAN,
    "title": "Results, May 2024\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "comments": "# it's \"new\n% more\n" + CLEAN,
    "stan": "# model = m\n" + CLEAN.replace("c\n", "c\n# Step size = 0.4\n# 1, 2\n") + "# 3 s\n",
    "savetxt": saved(np.savetxt, VALUES, header="Run 3\na b c"),
    "savetxt with commas": saved(np.savetxt, VALUES, header="a,b,c", delimiter=","),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in the data": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "trailing delimiter in the header": "a,b,c,\n" + BODY,
    "empty first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "pandas index": FRAME.set_axis([7, 2, 5]).to_csv(),
    "pandas print": FRAME.to_string(),
    "r csv": '"","a","b","c"\n"1",1.5,-2.25,3\n"2",0.1,1234.5,7\n"3",-7.75,0.001,9\n',
    "r table": '"a" "b" "c"\n"x 1" 1.5 -2.25 3\n"y" 0.1 1234.5 7\n"z" -7.75 0.001 9\n',
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands with points": GERMAN.replace("1234", "1.234"),
    "thousands with spaces": GERMAN.replace("1234", "1\u202f234"),
    "minus signs": CLEAN.replace("-", "\u2212"),
    "full-width digits": CLEAN.replace("1.5", "\uff11\uff0e\uff15"),
    "fortran": CLEAN.replace("0.001", "1.0D-03"),
    "npz columns": saved(np.savez, **FRAME),
    "structured": saved(np.save, np.rec.fromarrays(VALUES.T, names="a,b,c")),
}


@pytest.mark.parametrize("kind", NAMED)
def test_a_table_with_names(read, kind):
    assert_clean(read(NAMED[kind], "TABLE.NPZ" if "npz" in kind else "TABLE.CSV"))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (BODY, "t.csv"),
        (GERMAN.partition("\n")[2], "t.csv"),
        (BODY.replace("\n", ",\n"), "t.csv"),
        ("# seed = 3\n" + BODY.replace(",", " "), "t.txt"),
        (pd.DataFrame(VALUES).to_csv(), "t.csv"),
        (saved(np.save, np.asfortranarray(VALUES).astype(">f8")), "t.NPY"),
        (saved(np.savez_compressed, chain=VALUES), "t.npz"),
    ],
    ids=range(7),
)
def test_a_table_without_names(read, content, name):
    assert_clean(read(content, name), range(3))


@given(
    arrays(np.float64, array_shapes(min_dims=2, max_dims=2), elements=st.floats()),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", "."), ("|", ".")]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, dialect):
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    values = np.vstack([values, np.full(values.shape[1], 0.05)])
    frame = pd.DataFrame(values).add_prefix("x")
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False, na_rep="NA")
    pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("x\n1.5\n2\n", {"x": [1.5, 2]}),
        ("1.5\n2\n", {0: [1.5, 2]}),
        ("Body mass\n1,5\n2,05\n", {"Body mass": [1.5, 2.05]}),
        ("a,b\n1,5\n2,05\n", {"a": [1, 2], "b": [5, 5]}),
        ("1,5\n2,25\n", {0: [1, 2], 1: [5, 25]}),
        ("a,b\n,1\nNA,2\n#N/A,3\n4, \n", {"a": [np.nan] * 3 + [4], "b": [1, 2, 3, np.nan]}),
        ("nan nan\n1 nan\n", {0: [np.nan, 1], 1: [np.nan] * 2}),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n", {"a": [1, 4], "b": [np.nan, 5], "c": [3, 6]}),
        (" a ,a,a.1,\n1,2,3,4\n", {"a": [1], "a.2": [2], "a.1": [3], "Unnamed: 3": [4]}),
        ("Größe €;b\n1,5;2\n".encode("cp1252"), {"Größe €": [1.5], "b": [2]}),
        ('a,b\n"1,234",0.5\n', {"a": [1234], "b": [0.5]}),
        ("a;b\n1.234;0,5\n", {"a": [1234], "b": [0.5]}),
        ("Sepal length  Petal width\n1.5 2\n", {"Sepal length": [1.5], "Petal width": [2]}),
        ("c,v\n#ff0000,1\n#00ff00,2\n", {"c": ["#ff0000", "#00ff00"], "v": [1, 2]}),
        ("s,v\nmean,1\nlow,2\nmean,3\n", {"s": ["mean", "low", "mean"], "v": [1, 2, 3]}),
        ("s,v\nfirst,\nNone,2\n", {"s": ["first", "None"], "v": [np.nan, 2]}),
        ("s\tv\nRoom 1\t1.5\nRoom 2\t2\n", {"s": ["Room 1", "Room 2"], "v": [1.5, 2]}),
        ('s,v\n"a, ""b""\nc",1\n5" pipe,2\n', {"s": ['a, "b"\nc', '5" pipe'], "v": [1, 2]}),
        ("1-2 10:00,True,1.5\n" * 2, {0: ["1-2 10:00"] * 2, 1: ["True"] * 2, 2: [1.5] * 2}),
        *(
            (top + "2024-01-02 10:00 1.5\n" * 2, {"t": ["2024-01-02 10:00"] * 2, "a": [1.5] * 2})
            for top in ("t a\n", "Log\nt a\n", "       t   a\n")
        ),
        ("d t a\n2024-01-02 10:00 1.5\n", {"d": ["2024-01-02"], "t": ["10:00"], "a": [1.5]}),
        ('a,b\n(1.5),2\n"(1,200.5)",3\n4,5\n', {"a": [-1.5, -1200.5, 4], "b": [2, 3, 5]}),
        ("s,v\nAnn,1\nMaxi,3\n", {"s": ["Ann", "Maxi"], "v": [1, 3]}),
        ('v, s\n1, "a, b"\n2, "c"\n', {"v": [1, 2], "s": ["a, b", "c"]}),
        ('v  s\n1  "a  b" \n2  c\n', {"v": [1, 2], "s": ["a  b", "c"]}),
        ("s,v\na,1\nb,\n", {"s": ["a", "b"], "v": [1, np.nan]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("x,2020,2021\n1,2,7\n", {"x": [1], "2020": [2], "2021": [7]}),
        ("day;v\n01.02.2024;1,5\n", {"day": ["01.02.2024"], "v": [1.5]}),
        ("s,t\na,b\n", {"s": ["a"], "t": ["b"]}),
        ("v,s\n1.5 mm,a\n2 mm,b\n", {"v": ["1.5 mm", "2 mm"], "s": ["a", "b"]}),
    ],
)
def test_columns(read, content, columns):
    frame = read(content)
    np.testing.assert_equal(frame.to_dict("list"), columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7\n", "7\n#1.5,2,3\n"), "line 4 .*looks like a row"),
        (FRAME.set_axis([0.5, 1.5, 2.5]).to_csv(), "first column"),
    ],
)
def test_what_is_left_out_is_reported(read, content, message):
    with pytest.warns(DataWarning, match=message):
        assert_clean(read(content))


@pytest.mark.parametrize(
    ("content", "message", "columns"),
    [
        ("Run three\n0.5,1\n1.5,7\n", "Skipped line 1", {0: [0.5, 1.5], 1: [1, 7]}),
        ("My last run\n0.5 1\n", "Skipped line 1", {0: [0.5], 1: [1]}),
        ("a,b\n1,2\n#DIV/0!,3\n", "'#DIV/0!' on line 3", {"a": [1, np.nan], "b": [2, 3]}),
        ("v,s\n#REF!,c\n2.5,a\n", "'#REF!' on line 2", {"v": [np.nan, 2.5], "s": ["c", "a"]}),
    ],
)
def test_what_is_not_read_as_it_stands_is_reported(read, content, message, columns):
    with pytest.warns(DataWarning, match=message):
        np.testing.assert_equal(read(content).to_dict("list"), columns)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# note\na,b\n1,2\n\n<0.5,3\n4,5\n", "'<0.5' on line 5"),
        ("a,b\noops,2.5\n1,3\n4,5\n", "'oops' on line 2"),
        ("a,b\noops,2\n1,3\n4,5\n", "'oops' on line 2"),
        ("a;b\n1,5;2\n2.5;3\n4;5\n", "'2.5' on line 3 and '1,5' on line 2"),
        ("a\tb\n12\t2\n1,234\t3\n4\t5\n", "'1,234' on line 3 can mean 1234 or 1.234"),
        ("a;b\n12;2\n1.234;3\n4;5\n", "'1.234' on line 3 can mean"),
        ("a,b\n-1,2\n(2),3\n4,5\n", "on line 3 and '-1' on line 2"),
    ],
)
def test_a_faulty_column_is_an_error_unless_it_is_not_wanted(read, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
    assert [dtype.kind for dtype in read(content, text=["a"]).dtypes] == ["O", "f"]
    opened = open_table(tmp_path / "table.csv")
    assert numeric_table(opened, ["b"], "x", []).values.shape == (3, 1)
    with pytest.raises(InputError, match=message):
        numeric_table(opened, None, "x", [])


MICE = "mouse,mass,age\nm1,20.5,31\nm2,22.25,35\nm3,27,48\n"


@pytest.mark.parametrize(
    "content",
    [
        MICE + "Mean,23.25,38\nSD,3.36,8.89\n",
        MICE + ",,\nTotal:,69.75,114\nn,3,3\n\nWeighed on Monday\n",
        (MICE + "Average,23.3,38.0\n").replace("m1", "1").replace("m2", "2").replace("m3", "3"),
        (MICE + "mean,23.25,38\nstd,3.363406,8.888194\n").replace(",", ";").replace(".", ","),
        MICE + "Mean (n=3),24,40\nCV,0.14,0.23\n",
        MICE + "Min,20.5,31\nMax,27,48\nRange,6.5,17\n",
        MICE + "\nSource: us,,\n",
    ],
    ids=range(7),
)
def test_rows_that_may_be_summaries_are_neither_dropped_nor_kept_on_a_guess(read, content):
    with pytest.raises(InputError, match=r"Line [56] .*or a summary") as caught:
        read(content)
    footer = int(re.search(r"footer=(\d)", str(caught.value))[1])
    assert read(content, footer=footer)["mass"].tolist() == [20.5, 22.25, 27]


def test_a_real_last_row_named_like_a_summary_is_kept_on_request(read):
    assert read("s,v\na,2\nb,4\nmean,3\n", footer=0)["v"].tolist() == [2, 4, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_single_accent_far_down_is_decoded(read, encoding):
    content = "s,v\n" + "abc,1.5\n" * 40_000 + "é,2\n"
    assert read(content.encode(encoding))["s"].iloc[-1] == "é"


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_stray_nul_is_not_taken_for_utf_16(tmp_path, end):
    (tmp_path / "a.obj").write_bytes(b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n\0" + end)
    with pytest.raises(InputError, match="not text"):
        read_text(tmp_path / "a.obj")


def test_a_long_title_and_a_writable_result(read):
    frame = read("".join(f"Setting {i} was left as it is\n" for i in range(70)) + CLEAN + BODY * 20)
    assert_clean(frame[:3])
    frame.loc[0, "a"] = 9
    assert frame["a"][0] == 9


def test_options_settle_what_is_ambiguous(read):
    content = "0,1\n0.5,1.5\n2.5,3.5\n"
    assert [len(read(content, header=line)) for line in (0, 1)] == [3, 2]
    assert [read("a;b\n1.234;3\n", decimal=mark)["a"][0] for mark in ".,"] == [1.234, 1234]
    assert_clean(read(CLEAN.replace(",", "\t").replace("1\t", "1\t\t"), delimiter=" "))


def test_row_labels_become_the_index(read):
    frame = FRAME.set_axis(["2024-01-02", "2024-01-03", "2024-01-04"])
    pd.testing.assert_frame_equal(read(frame.to_csv()), frame)


def test_other_formats(read, tmp_path):
    assert_clean(read(saved(FRAME.to_parquet), "t.parquet"))
    assert_clean(read(saved(FRAME.to_feather), "t.arrow"))
    assert_clean(read(saved(FRAME.to_excel, startrow=2, startcol=1), "t.XLSX"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        (FRAME + 1).to_excel(book, sheet_name="old")
        FRAME.to_excel(book, sheet_name="new")
    with pytest.raises(InputError, match=r"sheets \['old', 'new'\]"):
        read_table(tmp_path / "two.xlsx")
    assert_clean(read_table(tmp_path / "two.xlsx", sheet="new"))


def test_several_files_are_joined_by_name(tmp_path):
    FRAME[:1].to_csv(tmp_path / "part_1.csv", index=False)
    FRAME[1:].iloc[:, ::-1].to_csv(tmp_path / "part_2.csv", index=False)
    assert_clean(read_table(tmp_path / "part_*.csv"))
    FRAME[["a", "b"]].to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match=r"lacks \['c'\]"):
        read_table([tmp_path / "part_1.csv", tmp_path / "other.csv"])


def test_units_in_cells_and_names_in_another_case_are_pointed_out(read):
    frame = read("LENGTH,MASS\n39.1 mm,3.5\n40 mm,4.5\n")
    with pytest.warns(DataWarning, match="To use 'LENGTH', take the unit out .* '39.1 mm'"):
        assert numeric_table(frame, None, "x", []).names == ("MASS",)
    with pytest.raises(InputError, match="Did you mean 'MASS'"):
        numeric_table(frame, ["mass"], "x", [])


def test_a_stray_cell_far_below_the_header(read):
    with pytest.raises(InputError, match=r"'\?' on line 1001"):
        read("a,b\n" + "".join(f"{i}.5,{i}\n" for i in range(999)) + "?,999\n")


def test_arrays_of_several_kinds(read):
    days = np.array(["2024-01-02"] * 3, "datetime64[D]")
    content = saved(np.savez, x=VALUES[:, :2], n=[1, 2, 3], s=[b"u", b"v", b"w"], day=days, seed=1)
    with pytest.warns(DataWarning, match="seed"):
        row = read(content, "t.npz").iloc[0].to_dict()
    assert row == {"x_0": 1.5, "x_1": -2.25, "n": 1, "s": "u", "day": "2024-01-02"}
    assert read(saved(np.save, [1, 2]), "t.npy").to_dict("list") == {0: [1, 2]}


HUGE = saved(
    np.lib.format.write_array_header_1_0,
    {"descr": "<f8", "fortran_order": False, "shape": (10**12, 8)},
)
REFUSED = [
    ("", "t.csv", "is empty"),
    ("\n# nothing\n", "t.csv", "no rows"),
    ("a,b\n", "t.csv", "no rows"),
    ("Delta 13 C\n", "t.csv", "Line 1 .*names or data"),
    ("0,1,2\n.5,.1,.2\n", "t.csv", "Line 1 .*header=N"),
    ("land,2020,2021\nUK,15,25\nFR,7,3\n", "t.csv", "Line 1 .*names or data"),
    (CLEAN.replace("c\n", "c\n[m],[s],[kg]\n"), "t.csv", "Line 2 .*the header"),
    (CLEAN.replace("7\n", "7\na,b,c\n"), "t.csv", "'a' on line 4"),
    (CLEAN.replace("7\n", "7,\n"), "t.csv", "Line 3 .* 4 cells"),
    (CLEAN.replace(",", " ").replace("7\n", "7 # odd\n"), "t.csv", "Line 3 .* 5 cells"),
    ("Run 4 data\nSite Delta 13 C\n", "t.csv", "Line 2 .*names or data"),
    ("t a b\nJan 3 1.5 2\nFeb 4 2.5 3\n", "t.csv", "Line 1 names 3 columns"),
    ("s,v\n% fat,1.5\nsalt,2\nsugar,3\n", "t.csv", "Line 2 .*a comment or a row"),
    ("Sample,Delta 13 C,Depth\n", "t.csv", "no rows"),
    ("0,1\n0.5,1.5\n2.5,3.5\n", "t.csv", "Line 1 .*names or data"),
    ("oops,2.5\n1,3\n4,5\n", "t.csv", "Line 1 .*names or faulty data"),
    ("v,s\nabout 1.5,a\n2.5,a\n3.5,b\n", "t.csv", "Line 2 .*the header"),
    ("a,b\n<0.5,\n1,3\n4,5\n", "t.csv", "'<0.5' on line 2"),
    (CLEAN + "1,2\n", "t.csv", "Line 5 .* 2 cells.* 3 columns"),
    (CLEAN + "1,2,3,4\n", "t.csv", "Line 5 .* 4 cells"),
    ("1.5,2\n" + BODY, "t.csv", "Line 1 .* 2 cells"),
    (CLEAN + "second run\n" + BODY, "t.csv", "Line 5 .*second run"),
    ("a,b\n1,5,2,5\n3,5,4,5\n", "t.csv", "names 2 columns.* 4 cells"),
    ("a,b,c\n1.5,2\n3.5,4\n", "t.csv", "names 3 columns.* 2 cells"),
    ("1,5\n2,05\n", "t.csv", "Line 2 .*decimal comma"),
    ('v,s\n1,a\n2,"b\n3,c\n', "t.csv", "Line 3 .*quote"),
    ('v,s\n1,a\n2,"\n3,"\n4,d\n', "t.csv", "Line 3 .*quote"),
    (bytes(range(256)), "t.csv", "binary"),
    (CLEAN + "1,2,3\x004\n", "t.csv", "binary"),
    (gzip.compress(CLEAN.encode())[:-12], "t.csv.gz", "cut short"),
    (b"PK\x03\x04....", "t.xlsx", "not a spreadsheet"),
    (b"PAR1\x15\x04", "t.parquet", "cut short"),
    (CLEAN, "t.npy", "of another kind"),
    (HUGE, "t.npy", "claims the shape"),
    (saved(np.save, np.array([{}])), "t.npy", "pickled"),
    (saved(np.save, np.zeros((2, 3, 4))), "t.npy", r"got \(2, 3, 4\)"),
    (saved(np.save, np.zeros((0, 3))), "t.npy", "no data"),
    (saved(np.save, [1j]), "t.npy", "complex"),
    (saved(np.savez, a=[1, 2], b=[1]), "t.npz", r"'a' \(2,\), 'b' \(1,\)"),
    (saved(np.savez, train=VALUES, test=VALUES), "t.npz", r"'train' \(3, 3\)"),
    (saved(np.savez, x=VALUES)[:-30], "t.npz", "damaged"),
]


@pytest.mark.parametrize(("content", "name", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_refusals_name_the_file_and_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=message) as caught:
        read(content, name)
    assert name in str(caught.value)


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)
