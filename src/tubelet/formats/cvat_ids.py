"""Track ids that survive CVAT, which renumbers tracks on import, as a label attribute."""

import re
from collections.abc import Hashable, Sequence
from itertools import count

from tubelet.core.tables import NO_ID

ID_ATTRIBUTE = "tubelet_id"  # CVAT reserves the name `track_id`


def parse_stored_id(value: object) -> int | None:
    """The value of `ID_ATTRIBUTE`, which is empty on a track that was drawn in CVAT."""
    match = re.fullmatch(r"(-?\d+)(\.0)?", str(value).strip())
    return int(match[1]) if match else None


def restore_ids(tracks: Sequence[tuple[int | None, Hashable]], max_used_id: int = 0) -> list[int]:
    """An id for each track, given as its stored id and its class, in order of first frame.

    Copying or splitting a track in CVAT duplicates the attribute, and the duplicate may be another
    object. It gets an unused id, like a track without a stored one. Unused ids are above
    `max_used_id`.
    """
    unused_ids = count(max([0, max_used_id, *(stored_id or 0 for stored_id, _ in tracks)]) + 1)
    ids, assigned = [], set()
    for track in tracks:
        is_duplicate = track[0] != NO_ID and track in assigned
        ids.append(next(unused_ids) if track[0] is None or is_duplicate else track[0])
        assigned.add(track)
    return ids
