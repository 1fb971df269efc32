"""Compiles the kernels ahead of their first use, for the image and the tests."""

from monitor.config.root import build_config
from monitor.core.warm import warm_kernels
from monitor.decode import warm_decoders
from monitor.sources.kafka.interleave import warm_merge

topics = [{"name": name, "format": name} for name in ("json", "influx", "senml", "sparkplug")]
config = build_config({"kafka": {"topics": topics}})
warm_kernels(config)
warm_decoders(config)
warm_merge()
