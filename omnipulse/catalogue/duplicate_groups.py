"""Arrange duplicate pairs in groups, each headed by a file to keep."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from omnipulse.catalogue.records import Duplicate, Track
from omnipulse.errors import check_records

RELATED_KINDS = ("contains", "variant", "overlap")  # by decreasing strength


@dataclass(frozen=True)
class DuplicateGroup:
    """A track to keep, with its copies and the other tracks that share audio with it.

    Attributes
    ----------
    keep : Track
        It is not deletable in any group.
    pairs : tuple of Duplicate
        In each, `a` is `keep` and `b` is a member of the group. Those of kind "same" come first.
    """

    keep: Track
    pairs: tuple[Duplicate, ...]

    @property
    def deletable(self) -> list[Track]:
        """The verified copies of `keep`. Those of all groups can be deleted together."""
        return [pair.b for pair in self.pairs if pair.kind == "same"]

    @property
    def reason(self) -> str:
        """Why `keep` is preferred to its copies, or "" if it has none."""
        reasons = dict.fromkeys(pair.reason for pair in self.pairs if pair.kind == "same")
        return f"its copies: {', '.join(reasons)}" if reasons else ""


def group_duplicates(pairs: Iterable[Duplicate]) -> list[DuplicateGroup]:
    """Group the result of `Catalogue.duplicates`, sorted by the path of the track to keep.

    A track is deletable only if it was verified directly against a track that is kept. In a chain
    of copies, small differences therefore cannot add up.
    """
    pairs = check_records("pairs", pairs, "kind")
    copies = _assign_copies([pair for pair in pairs if pair.kind == "same"])
    members: dict[Track, list[Duplicate]] = defaultdict(list)
    for pair in copies.values():
        members[pair.a].append(pair)

    related = [p for p in pairs if p.kind != "same" and p.a not in copies and p.b not in copies]
    pair_counts = Counter(pair.a for pair in related)
    related.sort(key=lambda pair: (_rank_relation(pair), -pair_counts[pair.a]))
    heads: dict[Track, set[Track]] = defaultdict(set)
    for pair in related:
        # Episodes with one intro all overlap each other. One group is enough to show that.
        if pair.keep or not heads[pair.a] & heads[pair.b]:
            members[pair.a].append(pair)
            heads[pair.b].add(pair.a)
    groups = (DuplicateGroup(keep, tuple(group_pairs)) for keep, group_pairs in members.items())
    return sorted(groups, key=lambda group: group.keep.track)


def _rank_relation(pair: Duplicate) -> int:
    return RELATED_KINDS.index(pair.kind) if pair.verified else len(RELATED_KINDS)


def _assign_copies(same_pairs: list[Duplicate]) -> dict[Track, Duplicate]:
    """Map each deletable track to its pair with a track that is not deletable."""
    masters: dict[Track, list[Duplicate]] = defaultdict(list)
    for pair in same_pairs:
        masters[pair.b].append(pair)
    kept = {pair.a for pair in same_pairs} - masters.keys()
    copies = {}
    # A better track has fewer masters, so it is decided before the tracks that depend on it.
    for track in sorted(masters, key=lambda track: len(masters[track])):
        if kept_pair := next((pair for pair in masters[track] if pair.a in kept), None):
            copies[track] = kept_pair
        else:
            kept.add(track)
    return copies
