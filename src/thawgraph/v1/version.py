"""The release whose API this is. Old programs choose their code by it."""

from thawgraph.formats.writing import PRODUCER as GRAPH_DEF_VERSION

VERSION = "1.15.5"

__all__ = ["GRAPH_DEF_VERSION", "VERSION"]
