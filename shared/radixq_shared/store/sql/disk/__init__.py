"""A full disk.

Even deleting needs room, so each database keeps some in reserve. The first write that fails for
lack of room gives the reserve up. From then on new content is refused, which leaves that room to
deletions and to the jobs that were accepted. Content is taken again once the reserve is restored.
"""
