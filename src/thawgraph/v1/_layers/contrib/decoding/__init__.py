"""The decoders of `contrib.seq2seq`, and attention."""
