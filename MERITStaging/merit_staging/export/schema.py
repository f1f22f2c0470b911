"""The JSON Schema of result.json."""

from typing import Any

from merit_staging.result import FORMAT_VERSION, Result


def result_schema() -> dict[str, Any]:
    """Generated from `Result`, so the two cannot drift apart. Every field is always written, if only as null."""
    schema = Result.model_json_schema(mode="serialization")
    for record in (schema, *schema["$defs"].values()):
        record["required"] = list(record["properties"])
    schema["properties"]["format_version"]["const"] = FORMAT_VERSION
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "SlicerMERIT result.json"}
