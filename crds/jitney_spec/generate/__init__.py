"""Files that are made from the spec: the CRD, the chart's copy of it, and the field reference."""
