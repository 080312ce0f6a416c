"""What the stand-in says, and what makes it fail.

Each letter follows from all those before it, and its case is a toss of a coin. So no two attempts
give the same answer, as with 16-bit weights, and yet anyone can check that an answer is whole.
"""

import random
from zlib import crc32

# A prompt that holds one of these fails the engine whenever its answer has FATAL_LENGTH tokens,
# or its `min_tokens`.
CRASH = b"<crash>"
HANG = b"<hang>"
FATAL_LENGTH = 5
# A prompt that holds this kills the whole worker while it is tokenised, as the OOM killer would.
DIE = b"<die>"


def next_byte(checksum: int) -> int:
    """`checksum` is the CRC-32 of the answer so far."""
    return ord("A") + checksum % 26 + 32 * random.getrandbits(1)


def is_whole(answer: str) -> bool:
    """Whether no letter has been lost, repeated or taken from another attempt."""
    checksum = 0
    for letter in answer:
        if ord(letter.upper()) != ord("A") + checksum % 26:
            return False
        checksum = crc32(letter.encode(), checksum)
    return True
