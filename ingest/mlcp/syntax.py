"""MLCP's options, and how it reads them from a command line."""

import re
from collections.abc import Collection, Iterator

from ingest.errors import UsageError, choices

_CONNECTION = """host port username password ssl ssl_protocol keystore_path keystore_password truststore_path
    truststore_password base_path api_key token_endpoint grant_type token_duration""".split()
_CARRIED = "copy_collections copy_permissions copy_properties copy_quality copy_metadata".split()
_WRITING = """output_uri_replace output_uri_prefix output_uri_suffix output_directory output_collections
    output_permissions output_quality transform_module transform_function transform_namespace transform_param batch_size
    transaction_size""".split()
_FILTERS = "collection_filter directory_filter query_filter document_selector".split()

LOCAL = {
    "import": """input_file_path input_file_pattern input_file_type input_compressed input_compression_codec
    document_type
        content_encoding delimiter delimited_root_name data_type namespace aggregate_record_element
        aggregate_record_namespace uri_id generate_uri output_cleandir filename_as_collection archive_metadata_optional
        database thread_count""".split()
    + _CARRIED
    + _WRITING,
    "export": "output_file_path output_type compress indented content_encoding database thread_count".split()
    + _CARRIED
    + _FILTERS,
    "copy": "input_database output_database thread_count".split() + _CARRIED + _WRITING + _FILTERS,
}
_ANYWHERE = "mode hadoop_conf_dir max_split_size min_split_size".split()
_LOADING = "fastload output_partition modules modules_root".split()
IGNORED = {
    "import": """restrict_hosts streaming split_input thread_count_per_split max_threads max_thread_percentage
        polling_init_delay polling_period""".split()
    + _CONNECTION
    + _ANYWHERE
    + _LOADING,
    "export": ["restrict_hosts", "snapshot", *_CONNECTION, *_ANYWHERE],
    "copy": [f"{side}_{name}" for side in ("input", "output") for name in _CONNECTION]
    + "restrict_input_hosts restrict_output_hosts snapshot".split()
    + _ANYWHERE
    + _LOADING,
}
REFUSED = """sequencefile_key_class sequencefile_value_class sequencefile_value_type output_graph output_override_graph
    rdf_streaming_memory_threshold rdf_triples_per_document output_language xml_repair_level temporal_collection
    redaction
    path_namespace type_filter""".split()
_BOOLEANS = {
    *_CARRIED,
    *"""input_compressed generate_uri output_cleandir filename_as_collection archive_metadata_optional compress
    indented ssl
    input_ssl output_ssl restrict_hosts restrict_input_hosts restrict_output_hosts fastload snapshot streaming
    split_input""".split(),
}
_ALIASES = {"delimited_uri_id": "uri_id", "aggregate_uri_id": "uri_id"}
_ALL = {*REFUSED, *_ALIASES, *(name for table in (LOCAL, IGNORED) for names in table.values() for name in names)}


def _name(word: str) -> str | None:
    found = re.match(r"--?([a-z_]+)(=|$)", word)
    return found[1] if found and found[1] in _ALL else None


def _options_file(path: str) -> Iterator[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = file.read().splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"the options file cannot be read: {error}", "check its path, and save it as UTF-8") from None
    begun = ""
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if line.endswith("\\") and line[0] not in "\"'":
            begun += line[:-1]
            continue
        word, begun = begun + line, ""
        quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "\"'"
        if not quoted and (word[0] in "\"'" or word[-1] in "\"'"):
            raise UsageError("a quote stands at only one end of the line", 'put the whole line in " "', path, number)
        yield word[1:-1] if quoted else word
    if begun:
        yield begun


def _expanded(words: list[str]) -> list[str]:
    found: list[str] = []
    rest = iter(words)
    for word in rest:
        name, equals, path = word.partition("=")
        found += (
            _options_file(path if equals else next(rest, "")) if name in ("-options_file", "--options_file") else [word]
        )
    return found


def split(
    command: str, words: list[str], native: Collection[str], valued: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """MLCP's options by name, and the words that are left for the native ones. `valued` are those that take a value."""
    given: dict[str, str] = {}
    left: list[str] = []
    words = _expanded(words)[::-1]
    while words:
        flag, equals, value = (word := words.pop()).partition("=")
        if flag in native or not (name := _name(word)):
            if flag not in native and re.match(r"-\w{2,}", flag):
                flag = flag.split()[0]
                if _name(flag):
                    raise UsageError(
                        f"{flag} and its value stand together", "in an options file, give each its own line"
                    )
                # Only the name is shown: what follows may be a password.
                raise UsageError(f"unknown option {flag}", choices(flag, [*(f"-{known}" for known in _ALL), *native]))
            left += [word, words.pop()] if word in valued and words else [word]
            continue
        follows = bool(words) and not _name(words[-1]) and words[-1].partition("=")[0] not in native
        if not equals and name in _BOOLEANS:
            value = words.pop() if follows and not words[-1].startswith("-") else "true"
        elif not equals and not follows:
            raise UsageError(f"-{name} needs a value")
        elif not equals:
            value = words.pop()
        if name in _BOOLEANS and value.lower() not in ("true", "false"):
            raise UsageError(f"-{name} takes true or false, not {value!r}")
        name = _ALIASES.get(name, name)
        if name not in LOCAL[command] and name not in IGNORED[command]:
            cause = (
                "needs MarkLogic, and ignoring it could change or expose data"
                if name in REFUSED
                else f"is not for {command}"
            )
            raise UsageError(f"-{name} {cause}", "leave it out")
        given.setdefault(name, value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value)
    if given.get("mode", "local").lower() != "local":
        raise UsageError("-mode can only be local", "leave it out")
    return given, left
