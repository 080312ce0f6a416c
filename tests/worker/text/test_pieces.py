"""Long runs of one character, whose tokens depend on where the run began."""

import pytest
import tokenizers

from radixq_worker.text import pieces
from radixq_worker.text.pieces import TooManyTokens, encode_in_pieces, safe_start

RUNS = {
    "spaces": "x" + " " * 5003 + "x",
    "one word": "x" + "a" * 5001,
    "digits": "x" + "7" * 5000,
    "several": "a" * 1501 + " " * 2002 + "x x " * 300 + "7" * 1700 + "a" * 90,
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for name, value in {"PIECE_LENGTH": 500, "OVERLAP": 100, "MAX_SHIFT": 20}.items():
        monkeypatch.setattr(pieces, name, value)


@pytest.fixture(scope="module")
def encode():
    """As Llama 3's, it has tokens for runs, and takes digits in threes."""
    merges = [(each * n, each * n) for each in "a " for n in (1, 2, 4, 8)]
    merges += [("7", "7"), ("77", "7")]
    symbols = [*"xa 7", *map("".join, merges)]
    vocabulary = {symbol: id for id, symbol in enumerate(symbols)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    words = tokenizers.Regex(r" ?[a-z]+|\d{1,3}|\s+(?!\S)|\s+")
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Split(words, "isolated")
    return lambda text: backend.encode(text).ids


@pytest.mark.parametrize("text", RUNS.values(), ids=RUNS)
def test_pieces_give_the_tokens_of_the_whole_text(encode, text):
    assert encode_in_pieces(encode, text) == encode(text)


@pytest.mark.parametrize("text", RUNS.values(), ids=RUNS)
def test_cutting_at_a_safe_start_keeps_the_last_tokens(encode, text):
    for position in range(len(text) - 810, len(text) - 800):
        start = safe_start(encode, text, position)
        assert position - 2 * pieces.PIECE_LENGTH < start < position
        assert encode(text[start:])[-40:] == encode(text)[-40:]


def test_it_stops_soon_after_the_most_tokens_that_are_wanted(encode):
    with pytest.raises(TooManyTokens) as stop:
        encode_in_pieces(encode, "x" * 100_000, most=1000)
    assert 1000 < stop.value.count <= 1000 + pieces.PIECE_LENGTH
