"""Store the rows of a read. Where late rows show that earlier ones need another form, it starts again."""

from collections.abc import Mapping, Sequence
from typing import Any

from oncemap._errors import InputError
from oncemap.adapters.files import conflicts, hive, padding, sparse
from oncemap.adapters.files.findings import Findings, Groups, Message, NeedsGroups, NeedsJson, NotForJson
from oncemap.adapters.files.formats import JSON
from oncemap.adapters.files.options import Options, parse
from oncemap.adapters.files.reading import read_parts, with_json
from oncemap.adapters.files.sources import Source
from oncemap.cache import Manifest, Store, store_tables
from oncemap.table import Mismatch, freeform


def store_rows(store: Store, sources: Sequence[Source], given: Mapping[str, Any]) -> tuple[Manifest, list[Message]]:
    """The rows, and the warnings about them."""
    options = parse(given, (source.format for source in sources))
    try:
        manifest, findings = _settled(store, sources, options)
    except MemoryError:
        raise conflicts.too_large(sources[0]) from None
    if warning := padding.warning(manifest.schema, options, findings):
        findings.warnings.append(warning)
    return manifest, findings.warnings + hive.warnings(sources, options)


def _settled(store: Store, sources: Sequence[Source], options: Options) -> tuple[Manifest, Findings]:
    is_json = all(source.format in JSON for source in sources)
    tried: set[str] = set()
    in_groups = False
    while True:
        findings = Findings(tried, may_restart=is_json)
        findings.may_group = is_json and options.columns is None and not any(source.partitions for source in sources)
        findings.groups = Groups() if in_groups else None
        try:
            return _attempt(store, sources, options, findings), findings
        except NeedsGroups:
            in_groups = True
        except NeedsJson as need:
            tried.update(need.columns)
        except NotForJson as refusal:
            raise _conflict(sources, options, refusal.column) from None
        except Mismatch as error:
            name = error.column or ""
            if not is_json or name in tried or options.type_of(name) is not None:
                raise _conflict(sources, options, name) from None
            tried.add(name)


def _attempt(store: Store, sources: Sequence[Source], options: Options, findings: Findings) -> Manifest:
    options = with_json(options, findings.tried)
    parts = (part for _, part in read_parts(sources, options, findings))
    if findings.groups is not None:
        manifest = sparse.store_groups(store, parts, findings.groups)
    else:
        manifest = store_tables(store, (part.table for part in parts)).held()
    for name, examples in findings.tried.items():
        if not freeform.suits_values(list(examples.values())):
            raise NotForJson(name)
    inferred = (field for field in manifest.schema if findings.may_restart and options.type_of(field.name) is None)
    if hollow := [field.name for field in inferred if freeform.has_empty_dict(field.type)]:
        raise NeedsJson(hollow)
    return manifest


def _conflict(sources: Sequence[Source], options: Options, name: str) -> InputError:
    if all(source.format in JSON for source in sources):
        options = conflicts.only(options, name)
    return conflicts.find(lambda: read_parts(sources, options), name, sources[0])
