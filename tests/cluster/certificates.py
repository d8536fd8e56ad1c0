"""A private certificate authority, and a certificate from it for the loopback names."""

import functools
import ssl

from tests.cluster import tools

PASSWORD = "changeit"


class Certificates:
    """Made anew in `folder`. Clients trust `ca_file`."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.ca_file = self._issue("ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
        self._certificate = self._issue(
            "server",
            "basicConstraints=CA:FALSE",
            "subjectAltName=DNS:localhost,IP:127.0.0.1",
            signed_by=["-CA", self.ca_file, "-CAkey", self.ca_file.with_suffix(".key")],
        )
        self._key = self._certificate.with_suffix(".key")

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, self._key)
        return context

    @functools.cached_property
    def java_keystore(self):
        store = self._folder / "server.p12"
        contents = ["-in", self._certificate, "-inkey", self._key, "-certfile", self.ca_file]
        tools.run(
            tools.find("openssl"),
            "pkcs12",
            "-export",
            *contents,
            "-out",
            store,
            "-passout",
            f"pass:{PASSWORD}",
        )
        return store

    @functools.cached_property
    def java_truststore(self):
        store = self._folder / "trusted.p12"
        options = ["-noprompt", "-file", self.ca_file, "-keystore", store, "-storepass", PASSWORD]
        tools.run(tools.find("keytool"), "-importcert", *options)
        return store

    def _issue(self, name, *extensions, signed_by=()):
        certificate = self._folder / f"{name}.pem"
        settings = self._folder / f"{name}.cnf"
        identifiers = ["subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid"]
        settings.write_text("\n".join(["[req]", "x509_extensions=use", "[use]", *extensions, *identifiers]))
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-config", settings, "-keyout", certificate.with_suffix(".key"), "-out", certificate]
        subject = ["-subj", f"/CN=seqpack test {name}", "-days", "2"]
        tools.run(tools.find("openssl"), "req", "-x509", *key, *files, *subject, *signed_by)
        return certificate
