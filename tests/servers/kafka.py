"""Apache's own Kafka broker, from its jars, in KRaft mode on loopback."""

import asyncio
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.protocol.admin import CreateAclsRequest

from tests.servers import (
    UnavailableError,
    find_free_ports,
    get_cached_directory,
    skip_or_fail,
    wait_until,
)
from tests.servers.oauth import AUDIENCE, create_signing_key

VERSION = "4.1.0"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""
JVM_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
CLUSTER_ID = "c2Vuc29yLW1vbml0b3ItMQ"
USER, PASSWORD = "monitor", "correct-horse"
RESTRICTED_USER = "restricted"  # Has PASSWORD under PLAIN, and only the ACLs that a test grants.
SECURE_LISTENERS = {
    "TLS": "SSL",
    "MTLS": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
    "OAUTH": "SASL_PLAINTEXT",
}
ACL_RESOURCES = {"topic": 2, "group": 3}
ACL_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "DescribeConfigs": 10}
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


def _run_command(*command, cwd):
    if not shutil.which(command[0]):
        raise UnavailableError(f"Kafka needs `{command[0]}`, which is not installed")
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        raise UnavailableError(f"`{command[0]}` failed: {(result.stdout + result.stderr)[-1000:]}")


def _fetch_jars(directory):
    (directory / "pom.xml").write_text(POM)
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
    _run_command("mvn", "--quiet", "--batch-mode", *goal, cwd=directory)


def _create_certificates(directory):
    """Writes ca.crt, and a .crt and a .key that it signed for `broker` and for `client`."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "-addext keyUsage=critical,keyCertSign",
        "broker": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "client": signed,
    }.items():
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
        _run_command(*f"{request} {files} {options}".split(), cwd=directory)
    pair = (directory / "broker.key").read_text() + (directory / "broker.crt").read_text()
    (directory / "broker.pem").write_text(pair)


def _run_coroutine(coroutine):
    """Runs on its own thread, so that it can be called from an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


class Broker:
    """One node that keeps its data in `directory`. Use `with Broker(directory) as broker`.

    `address` is plain text. With `secure`, `addresses` also has the `SECURE_LISTENERS`, whose
    certificates are in `directory`. `jvm` replaces the flags that favour a quick start.
    """

    def __init__(self, directory, *, secure=False, jvm=JVM_OPTIONS):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self._protocols = dict.fromkeys(("PLAINTEXT", "CONTROLLER", "PROXIED"), "PLAINTEXT")
        self._protocols |= SECURE_LISTENERS if secure else {}
        proxy_port, *listener_ports = find_free_ports(len(self._protocols) + 1)
        ports = zip(self._protocols, listener_ports, strict=True)
        self.proxy_address = f"127.0.0.1:{proxy_port}"  # What the PROXIED listener advertises.
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports}
        self.address = self.addresses["PLAINTEXT"]
        self.process = None
        self._java = [
            "java",
            *jvm,
            "-cp",
            f"{get_cached_directory(f'kafka-{VERSION}', _fetch_jars)}/libs/*",
        ]
        self._jwks_url = (self.directory.absolute() / "jwks.json").as_uri()
        self._java.insert(1, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._jwks_url}")
        self._format_storage(secure)

    def _format_storage(self, secure):
        properties, users = self._build_properties(), []
        if secure:
            _create_certificates(self.directory)
            create_signing_key(self.directory)
            properties |= self._build_security_properties()
            users = [f"--add-scram={kind}=[name={USER},password={PASSWORD}]" for kind in SCRAM]
        lines = [f"{key}={value}\n" for key, value in properties.items()]
        (self.directory / "server.properties").write_text("".join(lines))
        tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", "server.properties"]
        _run_command(*self._java, *tool, *users, cwd=self.directory)

    def _build_properties(self):
        advertised = self.addresses | {"PROXIED": self.proxy_address}
        return {
            "advertised.listeners": ",".join(f"{name}://{at}" for name, at in advertised.items()),
            "offset.metadata.max.bytes": 1024,  # As on Event Hubs.
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "log.dirs": "data",
            "log.retention.ms": -1,
            "log.index.size.max.bytes": 2**20,
            "log.cleaner.dedupe.buffer.size": 2**22,
            "num.network.threads": 1,
            "num.io.threads": 2,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
        }

    def _build_security_properties(self):
        modules = "org.apache.kafka.common.security"
        logins = dict.fromkeys(SCRAM, f"{modules}.scram.ScramLoginModule required;")
        users = " ".join(f'user_{name}="{PASSWORD}"' for name in (USER, RESTRICTED_USER))
        logins["PLAIN"] = f"{modules}.plain.PlainLoginModule required {users};"
        oauth, oauth_key = f"{modules}.oauthbearer.OAuthBearer", "listener.name.oauth.oauthbearer"
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN=client",
            "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{oauth_key}.sasl.jaas.config": f"{oauth}LoginModule required;",
            f"{oauth_key}.sasl.server.callback.handler.class": f"{oauth}ValidatorCallbackHandler",
            f"{oauth_key}.connections.max.reauth.ms": 3_600_000,  # Closes when a token expires.
            "sasl.oauthbearer.jwt.validator.class": f"{modules}.oauthbearer.BrokerJwtValidator",
            "sasl.oauthbearer.jwks.endpoint.url": self._jwks_url,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "ca.crt",
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(logins),
        } | {
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
            for listener in ("sasl", "sasltls")
            for mechanism, login in logins.items()
        }

    def start(self):
        log = self.directory / "broker.log"
        with log.open("w") as output:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdout=output, stderr=subprocess.STDOUT
            )

        def has_started():
            if self.process.poll() is not None:
                raise RuntimeError(f"the broker stopped: {log.read_text()[-3000:]}")
            return "Kafka Server started" in log.read_text()

        try:
            wait_until(has_started, "the broker to start", seconds=240)
        except BaseException:
            self.stop(kill=True)
            raise
        return self

    def stop(self, *, kill=False):
        """After a kill, the next start waits some seconds for the old registration to expire."""
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(kill=True)

    def run_admin_request(self, request):
        """Return `await request(client)`, given an admin client."""

        async def run_request():
            client = AIOKafkaAdminClient(bootstrap_servers=self.address)
            try:
                await client.start()
                return await request(client)
            finally:
                await client.close()

        return _run_coroutine(run_request())

    def list_topics(self):
        return self.run_admin_request(lambda client: client.list_topics())

    def create_topic(self, name=None, partitions=1, config=None):
        """Creates a topic and returns its name, which by default is a new one."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        topic = NewTopic(name, partitions, 1, topic_configs=config)
        response = self.run_admin_request(lambda client: client.create_topics([topic]))
        assert not any(error[1] for error in response.topic_errors), response
        wait_until(lambda: name in self.list_topics(), f"topic {name}")
        return name

    def delete_topic(self, name):
        self.run_admin_request(lambda client: client.delete_topics([name]))
        wait_until(lambda: name not in self.list_topics(), f"the deletion of {name}")

    def grant_acls(self, resource, name, *operations):
        """Allow RESTRICTED_USER the operations on one topic or group."""
        for operation in operations:
            literal, allow = 3, 3
            acl = ACL_RESOURCES[resource], name, literal, f"User:{RESTRICTED_USER}", "*"
            request = CreateAclsRequest(*acl, ACL_OPERATIONS[operation], allow)
            response = self.run_admin_request(
                lambda client, request=request: client._send_request(request)
            )
            assert response.creation_responses[0][0] == 0, response

    def produce_messages(self, topic, messages, **producer_options):
        """Sends messages: each is a value, or a dict of the arguments of aiokafka's `send`."""

        async def send_messages():
            options = {"enable_idempotence": True, "linger_ms": 20} | producer_options
            async with AIOKafkaProducer(bootstrap_servers=self.address, **options) as producer:
                arguments = (
                    message if isinstance(message, dict) else {"value": message}
                    for message in messages
                )
                await asyncio.gather(
                    *[await producer.send(topic, **options) for options in arguments]
                )

        _run_coroutine(send_messages())


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The broker that tests share. A test that stops a broker creates its own."""
    try:
        broker = Broker(tmp_path_factory.mktemp("kafka"), secure=True)
    except UnavailableError as reason:
        skip_or_fail(reason)
    with broker:
        yield broker
