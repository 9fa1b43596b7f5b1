"""Take a model elsewhere.

`cutting.cut_model` gives a `Cut`: a copy of the part of a model between chosen tensors, with a snapshot of its state.
`freeze.frozen` and `simplify.simplified` turn one `Cut` into another. `check.check` compares anything that can be
run with the model that the `Cut` came from. `export.export` joins these, and hands the `Cut` to a format's module.
"""
