"""Stop strings in text that arrives in pieces."""

from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_worker.outputs.stop_strings import StopMatcher


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("ab", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=5)))
def test_stopping_does_not_depend_on_where_the_pieces_end(pieces, stops):
    matcher, sent, whole = StopMatcher(stops), "", "".join(pieces)
    for piece in pieces:
        sent += "" if matcher.matched else matcher.feed(piece)
    for end in range(len(whole) + 1):
        if lengths := [len(stop) for stop in stops if whole[:end].endswith(stop)]:
            start = end - max(lengths)
            assert (sent, matcher.matched) == (whole[:start], whole[start:end])
            return
    pending = matcher.flush()
    assert (matcher.matched, sent + pending) == (None, whole)
    assert not pending or any(stop.startswith(pending) for stop in stops)
