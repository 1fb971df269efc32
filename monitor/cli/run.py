"""`run`: the daemon."""

import logging
import signal

from monitor.cli.options import ConfigFile
from monitor.cli.runtime import share_heap_between_threads
from monitor.model.errors import InputError

log = logging.getLogger(__name__)


def run_daemon(config: ConfigFile) -> None:
    """Score readings from Kafka and send alerts.

    SIGHUP reloads the config; http.listen, kafka.group_id, kafka.outputs, state.directory and
    state.topic need a restart. SIGTERM stops it within 10 s. A restart cannot fix exit status 2.
    """
    # SIGHUP would kill the process until the daemon has installed its handler.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    share_heap_between_threads()

    from monitor.config.load import load_config
    from monitor.config.root import Config

    def load_settings() -> Config:
        settings = load_config(config)
        if not settings.kafka.topics:
            raise InputError(f"{config} names no topic; add kafka: {{topics: [{{name: ...}}]}}")
        return settings

    settings = load_settings()

    from monitor.daemon.kafka_feed import KafkaFeed
    from monitor.daemon.lifecycle import Lifecycle
    from monitor.daemon.service import Daemon

    daemon = Daemon(settings)
    lifecycle = Lifecycle(daemon, KafkaFeed(daemon), load_settings)
    lifecycle.run(lambda server: log.info("The status page is at %s", server.url))
