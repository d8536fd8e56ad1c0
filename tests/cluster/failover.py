"""An HDFS with two NameNodes, which share their edit log through a folder."""

import shutil

from tests.cluster.deployment import SUPERUSER, Node, formatted_storage
from tests.cluster.hdfs import Cluster

NAME_SERVICE = "pair"


class HaCluster(Cluster):
    """Two NameNodes with manual failover. `hdfs_url` names the service, so clients need `env`."""

    def __init__(self, settings=None):
        super().__init__(settings)
        self.namenodes = [Node(name, "rpc", "service", "web") for name in ("nn1", "nn2")]
        self._last_active = self.namenodes[0]

    @property
    def namenode(self):
        """The NameNode that is active, or was so last."""
        return self._last_active

    @property
    def standby(self):
        return next(node for node in self.namenodes if node is not self.namenode)

    @property
    def hdfs_url(self):
        return f"hdfs://{NAME_SERVICE}"

    @property
    def env(self):
        return {**super().env, "HADOOP_CONF_DIR": str(self.conf_dir)}

    def addresses(self, port):
        """Both NameNodes' `host:port`, for the port "rpc" or "web"."""
        return [self.address(node, port) for node in self.namenodes]

    def state(self, node):
        return self.jmx("NameNodeStatus", node)["State"]

    def deactivate(self):
        """Leave no NameNode active, until `activate` or `failover`."""
        if self.namenode.server.running:
            self._admin.call(SUPERUSER, "haadmin", "-transitionToStandby", self.namenode.name)

    def activate(self, node=None):
        """Make a NameNode active while none is: by default the one that was so last."""
        node = node or self.namenode
        self._admin.call(SUPERUSER, "haadmin", "-transitionToActive", "--forceactive", node.name)
        self._last_active = node

    def failover(self):
        """Make the other NameNode active, whether the present one is active, standby or dead."""
        self.deactivate()
        self.activate(self.standby)

    def _start(self):
        shutil.copytree(formatted_storage(), self.root / "edits")
        super()._start()
        self.activate()

    def _client_settings(self):
        provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        return {
            "fs.defaultFS": self.hdfs_url,
            "dfs.replication": 1,
            "dfs.nameservices": NAME_SERVICE,
            f"dfs.ha.namenodes.{NAME_SERVICE}": ",".join(node.name for node in self.namenodes),
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": provider,
            **self._address_settings("rpc-address", "rpc"),
            **self._address_settings("http-address", "web"),
        }

    def server_settings(self):
        return {
            **self._client_settings(),
            **self._address_settings("servicerpc-address", "service"),
            "dfs.namenode.shared.edits.dir": (self.root / "edits").as_uri(),
            "dfs.ha.tail-edits.period": "1s",
            "dfs.client.failover.sleep.base.millis": 50,
            "dfs.client.failover.sleep.max.millis": 1000,
            **self._settings,
            "ipc.client.connect.max.retries": 2,
        }

    def _namenode_settings(self, node):
        return {**super()._namenode_settings(node), "dfs.ha.namenode.id": node.name}

    def _address_settings(self, setting, port):
        prefix = f"dfs.namenode.{setting}.{NAME_SERVICE}"
        return {f"{prefix}.{node.name}": self.address(node, port) for node in self.namenodes}
