"""Examples are read from subdirectories, and from CSV files as people save them."""

import os
import unicodedata

import pytest

import omnipulse as op
from omnipulse.similarity.labelled_examples import read_examples

EXPECTED = {"kick": ["a.wav", "b, hard.wav"], "caisse claire": ["c.wav", "é.wav"]}
CLEAN = 'file,label\na.wav,kick\n"b, hard.wav",kick\nc.wav,caisse claire\né.wav,caisse claire\n'
ROWS = CLEAN.partition("\n")[2]
TABS = CLEAN.replace(",", "\t").replace("b\t", "b,")


@pytest.fixture
def csv_path(tmp_path):
    for names in EXPECTED.values():
        for name in names:
            (tmp_path / name).touch()
    return tmp_path / "labels.csv"


def read_names(path):
    examples = read_examples(str(path))
    return {label: list(map(os.path.basename, paths)) for label, paths in examples.items()}


CSV_VARIANTS = {
    "clean": CLEAN.encode(),
    "no header": ROWS.encode(),
    "byte order mark": ROWS.encode("utf-8-sig"),
    "Windows code page": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16 with tabs": TABS.encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "semicolons": ("sep=;\n" + TABS.replace("\t", ";").replace('"', "")).encode(),
    "title and empty rows": ("My drums,\n,\n\n" + CLEAN + ",\n\n").encode(),
    "other header names": ("Datei,Klasse\n" + ROWS).encode(),
    "spaces": CLEAN.replace(",k", " ,  k").replace("\n", " \n").encode(),
    "case": CLEAN.replace('",kick', '",Kick').encode(),
    "concatenated with itself": (CLEAN + CLEAN).encode(),
    "backslashes": CLEAN.replace("a.wav", ".\\a.wav").encode(),
    "more columns": (
        'Category,fold,Filename\nkick,1,a.wav\nkick,2,"b, hard.wav"\n'
        "caisse claire,1,c.wav\ncaisse claire,2,é.wav"
    ).encode(),
}


@pytest.mark.parametrize("data", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_give_the_same_examples(csv_path, data, no_warnings):
    csv_path.write_bytes(data)
    assert read_names(csv_path) == EXPECTED


def test_files_may_be_in_a_directory_named_like_the_csv(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.wav").touch()
    (tmp_path / "set.tsv").write_text("a.wav\tkick\n")
    assert read_examples(str(tmp_path / "set.tsv")) == {"kick": [str(tmp_path / "set/a.wav")]}


def test_missing_file_is_listed_and_missing_label_is_reported(csv_path):
    csv_path.write_text("file,label\nmissing.wav,kick\na.wav,kick\nc.wav,\n")
    with pytest.warns(op.OmniPulseWarning, match="line 4: skipped 'c.wav', which has no label"):
        assert read_names(csv_path) == {"kick": ["a.wav", "missing.wav"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no row names an existing file"),
        (b"file\na.wav\n", "expected a column of labels"),
        (b"a.wav,kick,1\n", '2 columns could be the labels; give one the header "label"'),
        (b"a.wav,kick\n./a.wav,tom\n", "line 2: ./a.wav has the label 'tom', but 'kick' on line 1"),
        (b"PK\3\4\0\0xl/workbook.xml", "export a spreadsheet as CSV"),
    ],
)
def test_invalid_csv_names_the_cause(csv_path, data, message):
    csv_path.write_bytes(data)
    with pytest.raises(op.InputError, match=f"labels.csv.*{message}"):
        read_examples(str(csv_path))


def test_top_level_subdirectories_are_the_labels(tmp_path):
    for name in ("kick/a.wav", "kick/soft/b.npz", "tom/c.wav", "tom/notes.txt", "loose.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for name in ("snare", "__MACOSX"):
        (tmp_path / name).mkdir()
    with pytest.warns(op.OmniPulseWarning) as warnings:
        assert read_names(tmp_path) == {"kick": ["a.wav", "b.npz"], "tom": ["c.wav"]}
    assert [str(warning.message) for warning in warnings] == [
        f"skipped 1 outside the label subdirectories, such as {tmp_path / 'loose.wav'}",
        f"{tmp_path / 'snare'}: skipped this label, which has no audio files",
    ]
    with pytest.raises(op.InputError, match="one subdirectory of audio files per label"):
        read_examples(str(tmp_path / "tom"))
