"""What managed clusters and process supervisors do: ACLs, tokens, rotation and signals."""

import shutil
import signal
import time

from tests.chaos.harness import HEALTHY_ROWS, partition_by_tag
from tests.chaos.keying import start_replicas, wait_for_repartitioning
from tests.servers.kafka import PASSWORD, RESTRICTED_USER
from tests.servers.oauth import TokenServer


def use_restricted_user(harness):
    harness.config["kafka"] |= {
        "bootstrap_servers": [harness.broker.addresses["SASL"]],
        "sasl": {"mechanism": "PLAIN", "username": RESTRICTED_USER, "password": PASSWORD},
    }
    harness.broker.grant_acls("group", harness.group, "Read")
    harness.broker.grant_acls("topic", harness.topic, "Read")


def check_documented_acls(harness):
    use_restricted_user(harness)
    harness.config["kafka"]["dead_letter_topic"] = dead_letters = f"{harness.topic}.dead"
    harness.broker.grant_acls("topic", dead_letters, "Create", "Write")
    for topic in (harness.config["state"]["topic"], f"{harness.group}.repartition"):
        harness.broker.grant_acls("topic", topic, "Create", "Read", "Write", "DescribeConfigs")
    harness.partitioner = partition_by_tag
    replicas = start_replicas(harness, 2)
    harness.broker.produce_messages(harness.topic, [b"{oops"])
    harness.published_count += 1
    harness.start_publishing()
    wait_for_repartitioning(harness, *replicas)
    assert sum(replica.get_metric("dead_letters_total") for replica in replicas) >= 1
    harness.assert_matches_replay()


def check_repartitioning_not_authorized(harness):
    """The problem is reported, and ends by itself once the ACLs are granted."""
    use_restricted_user(harness)
    harness.set_alert_delay("5s")
    harness.partitioner = partition_by_tag
    replicas = start_replicas(harness, 2)
    harness.publish_rows(HEALTHY_ROWS)
    alert = harness.wait_for_event(kind="monitor", detector="split")
    assert "TopicAuthorizationFailedError" in alert["summary"]
    for replica in replicas:
        replica.wait_until(replica.list_assets, "its share of the readings to be scored")
    harness.broker.grant_acls("topic", f"{harness.group}.repartition", "Read", "Write", "Create")
    wait_for_repartitioning(harness, *replicas)
    harness.wait_for_event(id=alert["id"], resolution="recovered")


def check_expiring_tokens(harness):
    with TokenServer(harness.broker.directory, lifetime=8) as tokens:
        address = harness.broker.addresses["OAUTH"]
        harness.config["kafka"] |= {"bootstrap_servers": [address], "sasl": tokens.build_sasl()}
        harness.start_publishing()
        monitor = harness.create_replica()
        refused = harness.config["kafka"] | {"sasl": tokens.build_sasl(scope="other")}
        monitor.write_config(harness.config | {"kafka": refused})
        monitor.start(wait=False).wait_for_problem("the token was refused")
        monitor.write_config(harness.config)
        monitor.send_signal(signal.SIGHUP)
        monitor.wait_until(lambda: len(tokens.posts) >= 5, "new tokens")
        harness.assert_matches_replay()


def check_certificate_briefly_absent(harness):
    ca_file = harness.directory / "ca.crt"
    shutil.copy(harness.broker.directory / "ca.crt", ca_file)
    tls = {"bootstrap_servers": [harness.broker.addresses["TLS"]], "tls": {"ca_file": str(ca_file)}}
    harness.config["kafka"] |= tls
    harness.start_publishing()
    monitor = harness.create_replica().start()
    ca_file.unlink()
    harness.broker.delete_topic(f"{harness.topic}.state")  # Forces a reconnect.
    monitor.wait_for_problem("cannot load the PEM file")
    shutil.copy(harness.broker.directory / "ca.crt", ca_file)
    harness.assert_matches_replay()


def check_reload_during_start(harness):
    monitor = harness.create_replica().start(wait=False)
    time.sleep(1)  # The interpreter has started, but is still importing.
    while monitor.get("/readyz")[0] != 200:
        monitor.check_running()
        monitor.send_signal(signal.SIGHUP)
        time.sleep(0.1)
    monitor.wait_for_log("Reloaded")


SCENARIOS = {
    check_documented_acls: ["topic"],
    check_repartitioning_not_authorized: ["directory"],
    check_expiring_tokens: ["topic"],
    check_certificate_briefly_absent: ["topic"],
    check_reload_during_start: ["directory"],
}
