"""Interceptors and custom hooks: modules that see a step's contents before or after its own code does."""

import inspect
from typing import Any

from ingest.errors import UsageError
from ingest.project import modules
from ingest.project.flows import Extension, Step
from ingest.steps import Setting, access
from ingest.steps.content import Content
from ingest.steps.custom import CustomStep


def make(extension: Extension, step: Step, setting: Setting) -> CustomStep:
    kind = "hook" if extension.hook else "interceptor"
    main = modules.load(extension.module, setting.project, "main", f"the {kind} of step {step.name!r}")
    parameters = inspect.signature(main).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    about = {"flowName": step.flow, "stepNumber": step.number, "step": step.inline(), "jobId": setting.job}
    offered = about | {"uris": [], "parameters" if extension.hook else "vars": extension.values} | extension.values
    keywords = {name: value for name, value in offered.items() if name in list(parameters)[2:]}
    keywords |= extension.values if takes_all else {}
    try:
        inspect.signature(main).bind([], {}, **keywords)
    except TypeError as error:
        fix = f"define main(contents, options, ...); further parameters may be {', '.join(offered)}"
        raise UsageError(f"the {kind}'s main() cannot be called: {error}", fix, extension.module) from None

    def call(contents: list[Content], options: dict[str, Any]) -> list[Content]:
        if "uris" in keywords and "uris" not in extension.values:
            keywords["uris"] = list(dict.fromkeys(access.current.inputs.get(c._place or 0, c.uri) for c in contents))
        main(contents, options, **keywords)
        return contents

    return CustomStep(step, call, True, extension.hook, step.source if extension.before else step.database)
