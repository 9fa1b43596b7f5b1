"""What users hand to `run`, `predict` and `serve`: cells of tables, JSON, pictures, and patterns of paths."""

SCALES = ("unit", "signed", "raw", "imagenet", "caffe")  # the ranges that pixels can be given
