"""The `signature` of a thinking block.

It proves nothing, and none is checked. Clients drop a block that has no signature, and it carries
thinking that was omitted from the answer back to the next turn.
"""

import base64

_PREFIX = "radixq:"


def signature(omitted: str) -> str:
    return _PREFIX + base64.b64encode(omitted.encode()).decode()


def omitted_thinking(signature: str) -> str:
    """Empty for another server's signature, or a damaged one."""
    if not signature.startswith(_PREFIX):
        return ""
    try:
        return base64.b64decode(signature.removeprefix(_PREFIX)).decode()
    except ValueError:
        return ""
