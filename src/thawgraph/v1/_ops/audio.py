"""Decoding and encoding sound."""

from thawgraph.v1._ops.families import one_op

decode_wav = one_op(
    "DecodeWav", "contents", "Return the `audio` and `sample_rate` of a file.", desired_channels=-1, desired_samples=-1
)
encode_wav = one_op("EncodeWav", "audio sample_rate", "Encode [samples, channels] in [-1, 1] as a 16-bit WAV file.")
