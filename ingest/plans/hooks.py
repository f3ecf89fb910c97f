"""Web hooks before and after a plan and each of its targets."""

import threading
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from ingest.errors import UsageError, choices
from ingest.plans.files import Plan
from ingest.plans.templates import render

_EVENTS = [f"{who}{what}" for who in ("job", "target") for what in ("Start", "Finish", "Success", "Skip", "Failure")]
_AFTER = {"SUCCESS": "Success", "SKIPPED": "Skip", "FAILED": "Failure"}
_SECONDS = 10


def within(seconds: float, call: Callable[[], object]) -> str | None:
    """Why the call failed, if it did. A socket's own time limit would start afresh with each byte."""
    failure: list[str | None] = [f"no answer within {seconds:g} s"]

    def attempt() -> None:
        try:
            call()
            failure[0] = None
        except Exception as error:
            # Not its text, which may hold the address and so a token.
            failure[0] = str(getattr(error, "code", None) or getattr(error, "reason", None) or type(error).__name__)

    (thread := threading.Thread(target=attempt, daemon=True)).start()
    thread.join(seconds)
    return failure[0]


class Hooks:
    def __init__(self, plan: Plan, warn: Callable[[str], None]) -> None:
        self._plan, self._warn = plan, warn
        for hook in plan.hooks:
            for key in hook.keys() - {*_EVENTS, "kind", "timeout"}:
                raise UsageError(f"a hook has the unknown key {key!r}", choices(key, _EVENTS), plan.file)
            if hook.get("kind", "web") != "web" or not isinstance(hook.get("timeout", 1), int | float):
                raise UsageError("a hook's kind is web, and its timeout a number of seconds", "correct it", plan.file)

    def fire(self, who: str, status: str, variables: dict[str, Any]) -> None:
        events = ["Start"] if status == "RUNNING" else ["Finish", _AFTER.get(status)]
        for event in (f"{who}{what}" for what in events if what):
            for hook in (hook for hook in self._plan.hooks if event in hook):
                if cause := self._call(hook[event], variables | {"status": status}, hook.get("timeout", _SECONDS)):
                    self._warn(f"the hook {event} failed: {cause}")

    def _call(self, template: str, variables: dict[str, Any], seconds: float) -> str | None:
        try:
            url = render(template, variables, self._plan.file, url=True)
            if urlsplit(url).scheme not in ("http", "https"):
                return "its address has to start with http:// or https://; write {{ base | safe }} for a whole address"
        except (UsageError, ValueError) as error:
            return getattr(error, "cause", "its address is invalid")
        return within(seconds, lambda: urllib.request.urlopen(url, timeout=seconds).close())
