"""WAV files."""

from thawgraph.v1._ops.audio import decode_wav, encode_wav

__all__ = ["decode_wav", "encode_wav"]
