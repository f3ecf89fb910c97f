"""The step definitions and the flow that every project has."""

from typing import Any

from ingest.project.entities import title_of

DEFAULT_PERMISSIONS = "data-hub-common,read,data-hub-common,update"
DEFAULT_DEFINITIONS = {
    "ingestion": "default-ingestion",
    "mapping": "entity-services-mapping",
    "matching": "default-matching",
    "merging": "default-merging",
}
FLOW_KEYS = frozenset("name description stopOnError batchSize threadCount options steps version owners".split())
STEP_KEYS = frozenset(
    """
    name description stepId stepDefinitionName stepDefinitionType modulePath options fileLocations acceptsBatch
    additionalCollections batchSize collections constrainSourceQueryToJob customHook disableJobOutput enableBatchOutput
    enableExcludeAlreadyProcessed excludeAlreadyProcessed interceptors permissions provenanceGranularityLevel quality
    sourceDatabase sourceQuery sourceQueryIsScript sourceQueryLimit stepUpdate stopOnError targetCollectionsAdditivity
    targetDatabase targetEntityType threadCount writeStepOutput inputFilePath inputFileType separator outputURIPrefix
    outputURIReplacement outputFormat sourceFormat targetFormat headers sourceName sourceType encoding delimiter
    trustQuotes
    skipRows noHeader noQuotes decimalMark maxRecordSize maxExpansion fullOutput selectedSource lastUpdated retryLimit
    uriExpression expressionContext relatedEntityMappings attachSourceDocument sourceRecordScope validateEntity
    mappingParametersModulePath namespaces properties matchRulesets thresholds mergeRules mergeStrategies
    targetCollections lastUpdatedLocation targetEntity matchOptions mergeOptions sourceCollection filterQuery
    """.split()
)
DEFAULT_FLOW = "default-ingestion"


def _definition(type: str, **options: Any) -> dict[str, Any]:
    return {"type": type, "options": {"outputFormat": "json", "permissions": DEFAULT_PERMISSIONS, **options}}


BUILT_IN = {
    "default-ingestion": _definition(
        "ingestion", targetDatabase="staging", collections=["default-ingestion"], provenanceGranularityLevel="coarse"
    ),
    "entity-services-mapping": _definition("mapping", collections=["default-mapping", "mdm-content"]),
    "default-mapping": _definition("mapping", collections=["default-mapping", "mdm-content"]),
    "default-matching": _definition("matching", sourceDatabase="final", collections=["mastering-summary"]),
    "default-merging": _definition("merging", sourceDatabase="final", collections=["default-merging", "mastered"]),
}

DEFAULT_FLOW_DATA = {
    "name": DEFAULT_FLOW,
    "steps": {"1": {"name": DEFAULT_FLOW, "stepDefinitionName": DEFAULT_FLOW, "stepDefinitionType": "ingestion"}},
}


def step_file_defaults(type: str, name: str, entity: str) -> dict[str, Any]:
    """What Data Hub adds to a step file when it first deploys it."""
    defaults: dict[str, Any] = {"collections": [name], "permissions": DEFAULT_PERMISSIONS}
    if type in ("mapping", "matching", "merging"):
        defaults["collections"] = [] if type == "merging" else [name, title_of(entity)]
    if type == "ingestion":
        defaults["headers"] = {"sources": [{"name": name}], "createdOn": "currentDateTime", "createdBy": "currentUser"}
    return defaults
