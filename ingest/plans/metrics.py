"""A run's metrics, and the sinks that a project sends them to."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ingest.errors import UsageError
from ingest.plans.files import Board, read_yaml
from ingest.plans.hooks import within
from ingest.plans.templates import render


class Sink(Struct, forbid_unknown_fields=True):
    kind: Literal["console", "textfile", "prometheus"]
    path: str = "metrics.prom"
    url: str = ""
    labels: dict[str, str] = {}


class Settings(Struct, forbid_unknown_fields=True):
    """`ingest.yml` in the project."""

    name: str | None = None
    namespace: str = "default"
    metrics: list[Sink] = []


class Gauge(Struct):
    name: str
    labels: dict[str, str]
    value: float


def settings_of(root: str) -> Settings:
    settings = read_yaml(path, Settings) if os.path.exists(path := os.path.join(root, "ingest.yml")) else Settings()
    settings.name = settings.name or os.path.basename(root)
    return settings


def on_board(gauges: list[Gauge], board: Board | None, variables: dict[str, Any], file: str) -> list[Gauge]:
    if board is None:
        return gauges
    if not board.metrics:
        return [Gauge(g.name, g.labels | render(board.labels, variables | g.labels, file), g.value) for g in gauges]
    return [
        Gauge(
            metric.name or gauge.name, render(board.labels | metric.labels, variables | gauge.labels, file), gauge.value
        )
        for metric in board.metrics
        for gauge in gauges
        if re.fullmatch(metric.selector.name, gauge.name)
        and all(re.fullmatch(pattern, gauge.labels.get(key, "")) for key, pattern in metric.selector.labels.items())
    ]


def publish(gauges: list[Gauge], sink: Sink, root: str, variables: dict[str, Any], say: Callable[[str], None]) -> None:
    if sink.kind == "console":
        for gauge in sorted(gauges, key=lambda gauge: gauge.name):
            pairs = ",".join(f"{key}={value}" for key, value in gauge.labels.items())
            say(f"{gauge.name}({pairs}) = {float(gauge.value)}")
        return
    from prometheus_client import CollectorRegistry, Metric, push_to_gateway, write_to_textfile
    from prometheus_client.exposition import basic_auth_handler

    class Collector:
        def collect(self) -> list[Metric]:
            families: dict[str, Metric] = {}
            for gauge in gauges:
                families.setdefault(gauge.name, Metric(gauge.name, "", "gauge")).add_sample(
                    gauge.name, gauge.labels, gauge.value
                )
            return list(families.values())

    (registry := CollectorRegistry()).register(Collector())
    path, url, labels = render([sink.path, sink.url, {"instance": "default"} | sink.labels], variables, "ingest.yml")
    if sink.kind == "textfile":
        cause = within(10, lambda: write_to_textfile(os.path.join(root, path), registry))
    else:
        parts = urlsplit(url)
        login: dict[str, Any] = (
            {"username": unquote(parts.username), "password": unquote(parts.password or "")} if parts.username else {}
        )
        send, url = (
            functools.partial(basic_auth_handler, **login),
            parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(),
        )
        cause = within(10, lambda: push_to_gateway(url, labels.pop("job", "ingest"), registry, labels, 10, send))
    if cause:
        raise UsageError(f"the {sink.kind} sink failed: {cause}")
