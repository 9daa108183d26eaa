"""Validates an OpenAPI document, and a list of real exchanges against it.

It fails unless each operation that answers in JSON has had a successful exchange.
"""

import json
import sys
from pathlib import Path

import jsonschema
import openapi_spec_validator

document, exchanges = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
openapi_spec_validator.validate(document)


def json_schema(part):
    return part.get("content", {}).get("application/json", {}).get("schema")


def validate(value, schema):
    jsonschema.validate(value, {"allOf": [schema], "components": document["components"]})


operations = {it["operationId"]: it for path in document["paths"].values() for it in path.values()}
untried = {name for name, it in operations.items() if json_schema(it["responses"]["200"])}
for exchange in exchanges:
    operation = operations[exchange["operation"]]
    if exchange["status"] != 200:
        validate(exchange["answer"], json_schema(document["components"]["responses"]["Problem"]))
        continue
    validate(exchange["answer"], json_schema(operation["responses"]["200"]))
    if schema := json_schema(operation.get("requestBody", {})):
        validate(exchange["request"], schema)
    untried.discard(exchange["operation"])
assert not untried, f"never tried: {sorted(untried)}"
