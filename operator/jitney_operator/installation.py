"""Objects that the operator makes for itself. The chart's ClusterRole owns them, so uninstalling removes them."""

from dataclasses import dataclass

from jitney_operator import kinds
from jitney_operator.cluster import Cluster
from jitney_operator.kinds import Key, Kind, Manifest
from jitney_operator.settings import Settings


@dataclass(frozen=True)
class Installation:
    key: Key
    """Of the operator's Service, Secret and Lease."""
    owner: Manifest

    @classmethod
    async def find(cls, cluster: Cluster, settings: Settings) -> "Installation":
        role = await cluster.get(kinds.CLUSTER_ROLE, Key("", settings.name))
        if role is None:
            raise SystemExit(f"The ClusterRole {settings.name} is missing. Install the operator with charts/jitney.")
        owner = {**kinds.CLUSTER_ROLE.header, "name": settings.name, "uid": role["metadata"]["uid"]}
        return cls(Key(settings.namespace, settings.name), owner)

    async def get_or_create(self, cluster: Cluster, kind: Kind) -> Manifest:
        """Made empty, so that replicas which race make the same thing. Whoever fills it in first wins."""
        # An apply, because RBAC can hold that to one name, which it cannot do for a create.
        metadata = {**self.key._asdict(), "ownerReferences": [self.owner]}
        return await cluster.get(kind, self.key) or await cluster.apply(kind, {**kind.header, "metadata": metadata})
