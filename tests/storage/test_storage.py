from pathlib import Path

import pytest

from rayrag.errors import StageError, UserError
from rayrag.storage.location import Location
from rayrag.storage.manifest import claim
from rayrag.storage.work_store import WorkStore

ONE, TWO = b"1" * 16, b"2" * 16


def test_the_first_value_wins_and_an_empty_reply_is_not_kept(tmp_path):
    own, other = Location.of(tmp_path / "own"), Location.of(tmp_path / "other")
    WorkStore(other).commit({ONE: 0.2})
    store = WorkStore(own)
    store.commit({ONE: 0.1 + 0.2, TWO: ""}, keep_empty=False)
    store.commit({ONE: 0.9})
    assert store.values == {ONE: 0.1 + 0.2, TWO: ""}
    assert WorkStore(own).values == {ONE: 0.1 + 0.2}

    WorkStore(other).commit({TWO: "text"})
    WorkStore(own, [other]).borrow([ONE, TWO])
    assert WorkStore(own).values == {ONE: 0.1 + 0.2, TWO: "text"}


def test_a_folder_of_other_files_is_not_taken_over(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UserError, match="holds other files"), claim(Location.of(tmp_path), "run"):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize("read", [Location.read_json, Location.read_table])
def test_a_damaged_file_is_named(tmp_path, read):
    (tmp_path / "part").write_bytes(b"PAR1 cut short")
    with pytest.raises(StageError, match="part is damaged"):
        read(Location.of(tmp_path / "part"))


def test_a_full_disk_is_named_and_leaves_the_earlier_file(tmp_path):
    file = Location.of(tmp_path / "part")
    file.write_bytes(b"earlier")
    with pytest.raises(StageError, match=r"the disk is full, so .*part was not"), file.appearing() as partial:
        partial.write_bytes(b"half")
        Path("/dev/full").write_bytes(b"the rest")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
