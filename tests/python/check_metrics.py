"""Reads a page of metrics with Prometheus's own parser, and prints each family's name and type."""

import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

for family in text_string_to_metric_families(Path(sys.argv[1]).read_text()):
    assert family.documentation and family.samples and family.type != "unknown", family
    print(family.name, family.type)
