"""The mapping step: source documents to entity instances."""

import copy
import re
from typing import Any

import msgspec
from lxml import etree

from ingest import xmltext
from ingest.errors import BadRecord
from ingest.model import Context
from ingest.project import modules
from ingest.project.entities import title_of
from ingest.project.flows import Step, module_file, names, parse_permissions
from ingest.readers.uris import derived_uuid
from ingest.steps import Setting, entities, envelope
from ingest.steps.content import Content
from ingest.steps.convert import json_to_xml, xml_to_json
from ingest.steps.custom import CustomStep
from ingest.steps.mapping import functions, nodes
from ingest.steps.mapping.properties import FED, Properties, Rule, Variables, evaluate, missing, strings
from ingest.steps.mapping.xpath import ROOT, Compiler

_REFRESHED = ("createdOn", "createdBy")


class _Spec(msgspec.Struct, rename="camel"):
    target_entity_type: str
    properties: dict[str, Rule] = {}
    expression_context: str | None = None
    uri_expression: str | None = None
    collections: list[str] = []
    additional_collections: list[str] = []
    permissions: str | None = None


class _Entity:
    """The main mapping, or one of a related entity."""

    def __init__(self, spec: _Spec, step: Step, properties: Properties, related: bool) -> None:
        self.model = step.models[title_of(spec.target_entity_type)]
        self.title = self.model.title
        self.instance = properties.compile(self.model, self.title, spec.properties, f"{self.title}." * related)
        context = (spec.expression_context or "").strip()
        self.nodes = properties.expression(context, "expressionContext") if context not in ("", "/") else None
        uri = (spec.uri_expression or "").strip() or (f"hubURI('{self.title}')" if related else "$URI")
        self.uri = properties.expression(uri, "uriExpression") if uri != "$URI" else None
        permissions = parse_permissions(spec.permissions, step.file) if spec.permissions else step.permissions
        collections = names(spec.collections + spec.additional_collections)
        self.context = Context(collections, {}, permissions, complete=True) if related else None


class _Mapping:
    def __init__(self, step: Step, setting: Setting) -> None:
        self._step, self._headers = step, envelope.headers(step, setting)
        self._fresh = dict(zip(_REFRESHED, (setting.started, setting.user)))
        self._format = step.option("outputFormat", str, "json").lower()
        if self._format not in ("json", "xml"):
            raise BadRecord(f"a mapping cannot write {self._format}", "set targetFormat to json or xml")
        self._attaches = step.option("attachSourceDocument", bool, True)
        self._whole = step.option("sourceRecordScope", str, "") == "entireRecord"
        self._validation = str(step.options.get("validateEntity")).lower()
        self._fine = step.options.get("provenanceGranularityLevel") == "fine"
        self._seed, self._drawn = "", 0
        variables = {"URI", *self._load_parameters(step, setting)}
        available = functions.built_in(step, setting) | {"hubURI": self._hub_uri} | functions.of_project(setting)
        compiler = Compiler(step.option("namespaces", dict[str, str], dict[str, str]()), available, variables)
        start = step.option("sourceContext", str, "").strip()
        properties = Properties(compiler, anywhere=start == "//")
        self._start = properties.expression(start.rstrip("/"), "sourceContext") if start.strip("/") else None
        try:
            main = msgspec.convert(
                {k: v for k, v in step.options.items() if k not in ("collections", "additionalCollections")}, _Spec
            )
        except msgspec.ValidationError as error:
            raise BadRecord(f"the mapping is invalid: {error}", "correct it") from None
        related = step.option("relatedEntityMappings", list[_Spec], list[_Spec]())
        self._entities = [_Entity(spec, step, properties, spec is not main) for spec in (main, *related)]
        self._needs_tree = properties.needs_tree

    def _load_parameters(self, step: Step, setting: Setting) -> list[str]:
        self.parameters = None
        if not (path := step.option("mappingParametersModulePath", str, "")):
            return []
        file, user = module_file(setting.project, path), f"the parameters of step {step.name!r}"
        self.parameters = modules.load(file, setting.project, "getParameterValues", user, "contents")
        definitions = modules.load(file, setting.project, "getParameterDefinitions", user, "step")
        try:
            return [definition["name"] for definition in definitions(step.inline())]
        except Exception as error:
            raise BadRecord(
                f"getParameterDefinitions failed: {modules.describe(error)}", 'return [{"name": ...}]'
            ) from None

    def _hub_uri(self, title: str) -> str:
        self._drawn += 1
        return f"/{title}/{derived_uuid(f'{self._step.id} {self._seed} {title} {self._drawn}'.encode())}.json"

    def map_batch(self, contents: list[Content], _: object) -> list[Content]:
        values = dict(self.parameters(contents)) if self.parameters else {}
        return [output for content in contents for output in self._map(content, values.copy())]

    def map_one(self, content: Content, _: object) -> Content | list[Content]:
        outputs = self._map(content, {})
        return outputs[0] if len(outputs) == 1 else outputs

    def _root(self, source: Any) -> Any:
        root: Any
        if isinstance(source, xmltext.Element):
            root = etree.Element("document")
            enveloped = not self._whole and entities.part(source, "instance") is not None
            parts = entities.children(source, "instance") if enveloped else [source]
            root.extend(copy.deepcopy(part) for part in parts if part.tag != f"{{{envelope.NAMESPACE}}}info")
            return root
        if not isinstance(source, (dict, list)):
            raise BadRecord("only JSON and XML can be mapped", "leave it out of the sourceQuery")
        root = source if self._whole else entities.as_json(source).get("instance", source)
        root = {"item": root} if isinstance(root, list) else root
        return nodes.as_tree(root) if self._needs_tree else root

    def _map(self, content: Content, variables: Variables) -> list[Content]:
        source, uri = content.value, content.uri
        root = variables[ROOT] = self._root(source)
        variables["URI"], self._seed, self._drawn = uri, uri, 0
        if self._start:
            root = next(iter(evaluate(self._start, root, variables, "sourceContext")), root)
        made: dict[str, tuple[_Entity, dict[str, Any], Any]] = {}
        for entity in self._entities:
            for node in evaluate(entity.nodes, root, variables, "expressionContext") if entity.nodes else [root]:
                if self._fine:
                    variables[FED] = {}
                if instance := entity.instance(node, variables):
                    self._add(made, self._uri(entity, node, variables), entity, instance, variables.get(FED))
            if not made:
                raise BadRecord("the mapping selects nothing in this document", "check its paths and namespaces")
        outputs = []
        for target, (entity, instance, fed) in made.items():
            output = content if len(made) == 1 else copy.copy(content)
            output.uri, output.value = target, self._envelope(entity, instance, source)
            if entity.context:
                output.context = entity.context
            if fed is not None:
                output.provenance = {uri: fed}
            outputs.append(output)
        return outputs

    def _add(self, made: dict[str, Any], uri: str, entity: _Entity, instance: dict[str, Any], fed: Any) -> None:
        """Two mentions of one entity become one document, if they agree."""
        if uri not in made:
            made[uri] = entity, instance, fed
            return
        known, earlier = made[uri][:2]
        if known.title != entity.title or any(
            earlier.setdefault(key, value) != value for key, value in instance.items()
        ):
            raise BadRecord(f"the mapping gives {uri} two different entities", "make the uriExpression tell them apart")

    def _uri(self, entity: _Entity, node: Any, variables: Variables) -> str:
        found = (
            strings(entity.uri, evaluate(entity.uri, node, variables, "uriExpression"))
            if entity.uri
            else [variables["URI"]]
        )
        if len(found) != 1 or not found[0].strip():
            raise BadRecord(
                f"the uriExpression of {entity.title} gives {'several URIs' if found[1:] else 'nothing'}", "correct it"
            )
        suffix = "." + self._format
        return found[0] if found[0].endswith(suffix) else re.sub(r"\.(json|xml)$", "", found[0]) + suffix

    def _envelope(self, entity: _Entity, instance: dict[str, Any], source: Any) -> Any:
        in_xml, headers = isinstance(source, xmltext.Element), self._headers
        if self._validation in ("reject", "accept") and (lacks := list(missing(entity.model, entity.title, instance))):
            message = f"required properties are missing: {', '.join(lacks)}"
            if self._validation == "reject":
                raise BadRecord(message, "fill them in, or set validateEntity to accept")
            formatted = [{"propertyName": name, "message": f"Required {name} property not found"} for name in lacks]
            errors = {"name": "XDMP-VALIDATEERRORS", "data": lacks, "message": message, "formattedMessages": formatted}
            headers = headers | {"datahub": {"validationErrors": errors}}
        attaches = self._attaches and not entity.context
        if in_xml and self._format == "xml":
            own, triples = (entities.children(source, name) for name in ("headers", "triples"))
            fresh = {
                name: self._fresh[name] for header in own if (name := xmltext.local_name(header.tag)) in _REFRESHED
            }
            kept = [header for header in own if xmltext.local_name(header.tag) not in fresh]
            parts = [json_to_xml(headers | fresh, envelope.NO_NAMESPACE) + _markup(kept), _markup(triples)]
            parts += [_markup([source])] * attaches
            return entities.xml_envelope(entity.model, entity.title, entity.model.info, instance, *parts)
        inside = entities.as_json(copy.deepcopy(source) if in_xml else source)
        if own_headers := entities.members(inside.get("headers")):
            headers = headers | own_headers
            for name in _REFRESHED:
                if name in own_headers:
                    headers[name] = self._fresh[name]
        found = entities.as_list(inside.get("triples") or None)
        if self._format == "xml":
            values = [headers, {"triple": found}, *[source] * attaches]
            parts = [json_to_xml(value, envelope.NO_NAMESPACE) for value in values]
            return entities.xml_envelope(entity.model, entity.title, entity.model.info, instance, *parts)
        made = {"headers": headers, "triples": found, "instance": {"info": entity.model.info, entity.title: instance}}
        if attaches:
            made["attachments"] = xml_to_json(source) if in_xml else source
        return {"envelope": made}


def _markup(elements: list[xmltext.Element]) -> str:
    return "".join(envelope.keep_namespace(xmltext.serialize(element)) for element in elements)


def make(step: Step, setting: Setting) -> CustomStep:
    if not entities.model_of(step):
        raise entities.invalid(step, "a mapping needs a targetEntityType", "name an entity model")
    try:
        mapping = _Mapping(step, setting)
    except (BadRecord, ValueError) as error:
        raise entities.invalid(step, str(error), getattr(error, "fix", None)) from None
    batched = mapping.parameters is not None
    return CustomStep(step, mapping.map_batch if batched else mapping.map_one, batched, False, step.source)
