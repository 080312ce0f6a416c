"""Running a role as a process."""

from radixq import process


def test_a_c_library_without_mallopt_is_left_as_it_is(monkeypatch):
    opened = []
    monkeypatch.setattr(process.ctypes, "CDLL", lambda name: opened.append(name) or object())
    process._give_large_blocks_back()
    assert opened == [None]
