"""Entity models."""

from typing import Any

import msgspec
from msgspec import Struct

from ingest.errors import UsageError, choices
from ingest.project.artifacts import Project


class Property(Struct):
    datatype: str | None = None
    reference: str | None = msgspec.field(default=None, name="$ref")
    items: "Property | None" = None
    facetable: bool = False
    sortable: bool = False

    @property
    def item(self) -> "Property":
        return self.items or (Property("string") if self.datatype == "array" else self)

    @property
    def structure(self) -> str | None:
        """The name of its structured type. A reference to another model is a foreign key, and so is text."""
        reference = self.item.reference or ""
        return reference.rpartition("/")[2] if reference.startswith("#/") else None


class Definition(Struct, rename="camel"):
    properties: dict[str, Property] = {}
    required: list[str] = []
    primary_key: str | None = None
    namespace: str | None = None
    namespace_prefix: str | None = None


class Model(Struct):
    info: dict[str, Any]
    definitions: dict[str, Definition]

    @property
    def title(self) -> str:
        return str(self.info["title"])

    @property
    def iri(self) -> str:
        base = str(self.info.get("baseUri") or "http://example.org/").removesuffix("/")
        return f"{base}/{self.title}-{self.info.get('version', '0.0.1')}/{self.title}"


def title_of(entity_type: str) -> str:
    """A type is named by its IRI or by its title alone."""
    return entity_type.rpartition("/")[2]


def find(project: Project, entity_type: str, used_in: str | None) -> Model:
    artifact = project.find("entity", title_of(entity_type), used_in)
    try:
        model = msgspec.convert(artifact.data, Model, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"the entity model is invalid: {error}", "correct it", artifact.file) from None
    structures = (p.structure for definition in model.definitions.values() for p in definition.properties.values())
    for name in filter(None, (model.title, *structures)):
        if name not in model.definitions:
            raise UsageError(
                f"the entity model does not define {name!r}", choices(name, model.definitions), artifact.file
            )
    return model


def resolve(project: Project, type: str, options: dict[str, Any], file: str | None) -> dict[str, Model]:
    """The models that a built-in step needs, by title. An older mapping file's keys are added to its options."""
    if type == "mapping" and isinstance(older := options.get("mapping"), dict):
        versions = [artifact for artifact in project.all("mapping") if artifact.name == older.get("name")]
        wanted = [
            a for a in versions if str(older.get("version") or a.data.get("version")) == str(a.data.get("version"))
        ]
        if not wanted:
            raise UsageError(
                f"there is no mapping {older.get('name')!r} of that version", "add it under mappings/", file
            )
        data = max(wanted, key=lambda artifact: str(artifact.data.get("version")).zfill(9)).data
        options |= {
            key: data[key] for key in ("targetEntityType", "sourceContext", "properties", "namespaces") if key in data
        }
    if "targetEntity" in options:
        options.setdefault("targetEntityType", options["targetEntity"])
    related = options.get("relatedEntityMappings") if type == "mapping" else None
    holders = [options, *(item for item in (related if isinstance(related, list) else ()) if isinstance(item, dict))]
    models = [
        find(project, str(holder["targetEntityType"]), file) for holder in holders if holder.get("targetEntityType")
    ]
    return {model.title: model for model in models}
