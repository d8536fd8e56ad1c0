"""Writes the configuration folders that Hadoop's servers and clients read."""

from xml.sax.saxutils import escape

_LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.logger.http.requests.namenode=INFO
"""

# JMX caches counters for one sampling period, ten seconds unless a sink asks for less.
METRICS_PERIOD = 0.02
_METRICS = f"namenode.sink.none.periodMillis={METRICS_PERIOD * 1000:.0f}\n"


def write_site(path, settings):
    properties = "".join(
        f"  <property><name>{name}</name><value>{escape(_text(value))}</value></property>\n"
        for name, value in settings.items()
    )
    path.write_text(f"<configuration>\n{properties}</configuration>\n")


def write_configuration(folder, settings):
    """Fill a folder that serves as HADOOP_CONF_DIR, and as a class path entry for Java."""
    folder.mkdir(parents=True, exist_ok=True)
    hdfs = {name: value for name, value in settings.items() if name.startswith("dfs.")}
    write_site(folder / "hdfs-site.xml", hdfs)
    write_site(folder / "core-site.xml", {n: value for n, value in settings.items() if n not in hdfs})
    (folder / "log4j.properties").write_text(_LOGGING)
    return folder


def write_server_configuration(folder, settings):
    """Add what only servers need: metrics, and the web folders that Maven's jars leave out."""
    write_configuration(folder, settings)
    (folder / "hadoop-metrics2.properties").write_text(_METRICS)
    for application in ("hdfs", "datanode", "static"):
        descriptor = folder / "webapps" / application / "WEB-INF" / "web.xml"
        descriptor.parent.mkdir(parents=True, exist_ok=True)
        descriptor.write_text("<web-app/>\n")
    return folder


def _text(value):
    return str(value).lower() if isinstance(value, bool) else str(value)
