"""Share out the listing of many archives over a cluster. To list a compressed tar, all of it must be unpacked."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from ..storage.archives import Listing
from ..storage.location import Location
from ..storage.parallel import in_parallel
from . import connection

_CLUSTER_FROM_ARCHIVES = 8


class ArchiveLister(ExitStack):
    """If it joins the cluster, it stays until its block ends, so that the job need not join again."""

    def __init__(self, address: str | None, may_join: bool) -> None:
        super().__init__()
        self._address = address
        self._joins = may_join and connection.joins_cluster(address)

    def __call__(self, list_one: Callable[[Location], Listing], archives: list[Location]) -> list[Listing]:
        listed: dict[str, Listing] = {}
        if self._joins and len(archives) >= _CLUSTER_FROM_ARCHIVES:
            cluster = self.enter_context(connection.connect(self._address))
            for share in cluster.share_out(partial(_list_on_a_node, list_one), archives):
                listed |= share
        # What a node could not read is tried here, where the fault is raised with its cause.
        return in_parallel(lambda archive: listed.get(archive.uri) or list_one(archive), archives)


def _list_on_a_node(list_one: Callable[[Location], Listing], archives: list[Location]) -> dict[str, Listing]:
    def attempt(archive: Location) -> Listing | None:
        try:
            return list_one(archive)
        except Exception:  # raised, it would make Ray log the address, which may be signed
            return None

    archives[0].storage.export_variables()
    listings = in_parallel(attempt, archives)
    return {archive.uri: listing for archive, listing in zip(archives, listings, strict=True) if listing}
