"""A text, cut into the token sequences that are scored."""

from pathlib import Path
from typing import NamedTuple

from transformers import AutoTokenizer

from radixq_shared.errors import CommandError

TEXT = Path(__file__).with_name("text.txt")


class Passages(NamedTuple):
    """Each passage is read after `prefix`, and the prediction at each of its tokens is scored."""

    prefix: list[int]
    tokens: list[list[int]]  # all of one length
    targets: list[list[int]]  # the token that follows each of those

    @property
    def length(self) -> int:
        return len(self.tokens[0])


def cut(text: Path, model: Path, tokens: int, length: int) -> tuple[Passages, Passages]:
    """At least `tokens` tokens in passages of `length`: on their own, and after a shared prefix
    of that length. The prefix is the text's opening, and no passage repeats it."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    ids: list[int] = tokenizer.encode(text.read_text(encoding="utf-8"), verbose=False)
    bos = ids[:1] if ids[:1] == [tokenizer.bos_token_id] else []
    starts = range(length, length + tokens, length)
    if len(ids) < (needed := starts[-1] + length + 1):
        raise CommandError(f"{text} has {len(ids):,} tokens, and {needed:,} are needed.")
    passages = [ids[start : start + length] for start in starts]
    targets = [ids[start + 1 : start + length + 1] for start in starts]
    return Passages(bos, passages, targets), Passages(ids[:length], passages, targets)
