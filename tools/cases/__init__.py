"""Runs the programs of tests/cases under gpuprof, and judges the first finding. See tests/cases/README.md."""
