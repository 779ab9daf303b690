"""Checks gpuprof on a GPU. Needs Python 3.9 and, outside job/, only its standard library."""
