"""A secured HDFS: MIT Kerberos, HTTPS from a private CA, and SASL on the DataNode's transfer port."""

import os
import secrets

import requests

from tests.cluster import tools
from tests.cluster.certificates import PASSWORD, Certificates
from tests.cluster.configuration import write_site
from tests.cluster.deployment import OTHER_USER, SUPERUSER, USER
from tests.cluster.hdfs import Cluster
from tests.cluster.processes import free_port, listening, wait_until

REALM = "SEQPACK.TEST"

_CONFIGURATION = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}

[logging]
kdc = STDERR
"""


class KerberosCluster(Cluster):
    """Clients need `env`, which holds a ticket of `etl`, and `ca_file`. `etl` may act for `guest`.

    A delegation token expires `token_seconds` after it was issued or last renewed.
    """

    web_scheme = "https"

    def __init__(self, settings=None, *, token_seconds=10):
        super().__init__(settings, host="localhost")
        self.token_seconds = token_seconds
        self._cookies = {}

    @property
    def webhdfs_url(self):
        return f"s{super().webhdfs_url}"

    @property
    def ca_file(self):
        return self._certificates.ca_file

    @property
    def keytab(self):
        """The keys of every user and service."""
        return self.root / "kdc" / "keytab"

    @property
    def env(self):
        return {**self.env_without_ticket, "KRB5CCNAME": f"FILE:{self.root / 'kdc' / 'ticket'}"}

    @property
    def env_without_ticket(self):
        """What an executor has: the cluster's configuration and no credentials."""
        return {
            **super().env,
            "HADOOP_CONF_DIR": str(self.conf_dir),
            "KRB5_CONFIG": str(self._krb5_conf),
            "KRB5CCNAME": f"FILE:{self.root / 'kdc' / 'no-ticket'}",
        }

    def kinit(self, user, cache):
        """Put a user's ticket in the file `cache`, and return the value for KRB5CCNAME."""
        tools.run(tools.find("kinit"), "-k", "-t", self.keytab, "-c", cache, user, env=self._server_env())
        return f"FILE:{cache}"

    @property
    def _krb5_conf(self):
        return self.root / "kdc" / "krb5.conf"

    def _start(self):
        self._start_kdc()
        self.kinit(USER, self.root / "kdc" / "ticket")
        self._certificates = Certificates(self.root / "tls")
        (self.root / "cookie-secret").write_text(secrets.token_hex())
        self._jvm_options.append(f"-Djava.security.krb5.conf={self._krb5_conf}")
        keystore = {"location": self._certificates.java_keystore, "password": PASSWORD, "type": "pkcs12"}
        for node in (self.namenode, self.datanode):
            conf = self.root / node.name / "conf"
            conf.mkdir(parents=True)
            write_site(conf / "ssl-server.xml", {f"ssl.server.keystore.{k}": v for k, v in keystore.items()})
        super()._start()

    def _start_kdc(self):
        folder, port, env = self._krb5_conf.parent, free_port(), self._server_env()
        folder.mkdir()
        self._krb5_conf.write_text(_CONFIGURATION.format(realm=REALM, port=port, folder=folder))
        tools.run(tools.find("kdb5_util"), "create", "-s", "-P", secrets.token_hex(), env=env)
        services = [f"{name}/{host}" for name in (SUPERUSER, "HTTP") for host in ("localhost", "127.0.0.1")]
        script = "".join(
            f"addprinc -randkey {principal}\nktadd -k {self.keytab} {principal}\n"
            for principal in (USER, OTHER_USER, SUPERUSER, *services)
        )
        tools.run(tools.find("kadmin.local"), "-p", "admin", input=script, env=env)
        kdc = self._launch([tools.find("krb5kdc"), "-n"], folder / "kdc.log")
        wait_until(lambda: listening(port), kdc)

    def _request(self, method, url, user, params, data=None):
        # Java's client does the SPNEGO exchange, so that this process needs no Kerberos settings.
        if user not in self._cookies:
            wait_until(lambda: listening(self.namenode.ports["web"]), self.namenode.server)
            self._cookies[user] = self._admin.call(user, "spnego", f"{self.http_url}/jmx").splitlines()[-1]
        cookie = {"Cookie": f'hadoop.auth="{self._cookies[user]}"'}
        return requests.request(
            method, url, params=params, data=data, headers=cookie, verify=self.ca_file, timeout=60
        )

    def _admin_options(self):
        return [
            f"-Djava.security.krb5.conf={self._krb5_conf}",
            f"-Dusers.keytab={self.keytab}",
            f"-Djavax.net.ssl.trustStore={self._certificates.java_truststore}",
            f"-Djavax.net.ssl.trustStorePassword={PASSWORD}",
        ]

    def _server_env(self):
        files = dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(self._krb5_conf))
        return {**super()._server_env(), **files, "KRB5CCNAME": f"FILE:{os.devnull}"}

    def _client_settings(self):
        return {
            **super()._client_settings(),
            "hadoop.security.authentication": "kerberos",
            "dfs.http.policy": "HTTPS_ONLY",
            "dfs.data.transfer.protection": "authentication",
            "dfs.namenode.kerberos.principal": f"{SUPERUSER}/{self.host}@{REALM}",
        }

    def server_settings(self):
        web_principal = f"HTTP/{self.host}@{REALM}"
        return {
            "dfs.block.access.token.enable": True,
            "dfs.namenode.keytab.file": self.keytab,
            "dfs.namenode.kerberos.internal.spnego.principal": web_principal,
            "dfs.namenode.delegation.token.renew-interval": self.token_seconds * 1000,
            "dfs.datanode.kerberos.principal": f"{SUPERUSER}/{self.host}@{REALM}",
            "dfs.datanode.keytab.file": self.keytab,
            "dfs.web.authentication.kerberos.principal": web_principal,
            "dfs.web.authentication.kerberos.keytab": self.keytab,
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": "*",
            "hadoop.http.authentication.kerberos.keytab": self.keytab,
            "hadoop.http.authentication.signature.secret.file": self.root / "cookie-secret",
            **super().server_settings(),
        }
