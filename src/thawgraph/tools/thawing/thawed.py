"""`Model.thaw`, and the `ThawedModel` that it returns."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, InvalidArgumentError, UnknownNameError, did_you_mean
from thawgraph.formats.stored_model import TensorInfo
from thawgraph.ir import names
from thawgraph.ir.graph import Value
from thawgraph.ir.sizes import check_written_out
from thawgraph.model.model import Model
from thawgraph.ops.state.variables import Variable
from thawgraph.runtime.planning import planner
from thawgraph.shapes import Shape
from thawgraph.tools.arguments import as_list, pattern
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import become
from thawgraph.tools.exporting.export import Export, export
from thawgraph.tools.resources import resource_key, resource_of
from thawgraph.tools.thawing.heads import Activation, add_head, last_features
from thawgraph.tools.thawing.losses import Loss, add_loss, choose_loss
from thawgraph.tools.thawing.opening import opened, weights
from thawgraph.tools.thawing.steps import Optimizer, add_step


def thaw(model: Model, patterns: str | Iterable[str] | None) -> ThawedModel:
    cut, _ = opened(model)
    cut.variables()  # refuses those without a value
    found = [node.name for node in weights(cut.graph)]
    chosen = set(found) if patterns is None else set()
    for text in as_list(patterns):
        if not (matches := list(filter(pattern(text, "the pattern").search, found))):
            raise UnknownNameError(f"no weight matches {text!r}.{did_you_mean(text, found)} `thaw().weights` has all")
        chosen.update(matches)
    return ThawedModel(cut, [name for name in found if name in chosen])


class ThawedModel:
    """A copy of a model in which some weights can be trained. `Model.thaw` makes it."""

    def __init__(self, cut: Cut, thawed: Sequence[str]) -> None:
        for node in (cut.graph.by_name[name] for name in thawed):
            if node.op == "Const":
                data = node.attrs["value"]
                with sizes_within(cut.state.limits):
                    check_written_out(node.name, data)
                become(node, "VariableV2", dtype=data.dtype, shape=Shape(data.shape))
                variable = Variable(node.name, data.dtype, Shape(data.shape))
                variable.value = data.array
                cut.state.resources[resource_key(node)] = variable
        self._thawed, self._model = list(thawed), cut.model()

    @property
    def model(self) -> Model:
        """The model with the weights as they are now, for all that takes a `Model`."""
        return self._model

    @property
    def weights(self) -> dict[str, Array]:
        """A copy of each thawed weight, by name."""
        return {name: np.array(variable.read()) for name, variable in self._variables(self._model).items()}

    def _variables(self, model: Model) -> dict[str, Variable]:
        return {name: resource_of(model._stored.graph.by_name[name], model._session.state) for name in self._thawed}

    def predict(self, *arguments: Any, **named: Any) -> Any:
        """As `Model.predict`."""
        return self._model.predict(*arguments, **named)

    def replace_head(
        self, units: int, activation: Activation = "softmax", *, at: str | None = None, seed: int = 0
    ) -> ThawedModel:
        """Return a model whose one output, "head", comes from a new, thawed dense layer.

        Args:
            units: how many classes or values it gives.
            activation: None leaves them as they are, as for regression.
            at: the tensor that the new layer takes; by default, the input of the last product or convolution.
                Where it has axes between the batch and the channels, their mean is taken.
            seed: for the new layer's initial weights.
        """
        cut, b = opened(self._model)
        features = last_features([*cut.outputs.values()]) if at is None else names.find(cut.graph, at)
        if not isinstance(features, Value):
            raise InvalidArgumentError(f"{at!r} is an operation without outputs. Name a tensor")
        output, added = add_head(b, features, units, activation, seed)
        outputs = {"head": TensorInfo(output.name, output.dtype, output.shape)}
        cut.signature = dataclasses.replace(cut.signature, outputs=outputs, method="")
        cut.prune()
        return ThawedModel(cut, [name for name in self._thawed if name in cut.graph.by_name] + added)

    def fit(
        self,
        inputs: Any,
        targets: Any,
        *,
        epochs: int = 1,
        batch_size: int = 32,
        learning_rate: float = 0.001,
        loss: Loss | None = None,
        optimizer: Optimizer = "adam",
        output: str | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> list[float]:
        """Train the thawed weights, and return each epoch's mean loss.

        Args:
            inputs: an array with a row for each example, or a dict of them by input. A scalar is fed to every batch.
            targets: for each example, its class as an integer, or the output that it should give.
            loss: by default, the cross entropy where the model ends in a softmax or a sigmoid or the targets are
                classes, and else the mean squared error.
            optimizer: Adam, or gradient descent with a momentum of 0.9. Each call starts it afresh.
            output: which output or tensor to train, where the model has several or ends in a class number.
            seed: for the order of the examples, which is shuffled in each epoch.
            progress: show a progress bar on standard error.
        """
        from tqdm import tqdm

        targets = np.asarray(targets)
        feeds = self._examples(inputs, targets)
        if min(epochs, batch_size) < 1 or not learning_rate > 0:
            raise InvalidArgumentError("epochs, batch_size and learning_rate must be positive")
        cut, b = opened(self._model)
        with planner(cut.state.limits), b.name_scope("training"):
            result = _output(cut, output)
            wanted, mean = add_loss(b, choose_loss(loss, result, targets), result, targets)
            variables = [cut.graph.by_name[name] for name in self._thawed]
            ready, step, number = add_step(b, mean, variables, optimizer, learning_rate)
        trainer, feeds[wanted.name] = cut.model(), targets
        trainer.run(f"^{ready.name}")
        count, shuffler, history = len(targets), np.random.default_rng(seed), []
        starts = range(0, count, batch_size)
        with tqdm(total=epochs * len(starts), unit="batch", disable=not progress) as bar:
            for epoch in range(epochs):
                order, total = shuffler.permutation(count), 0.0
                for index, start in enumerate(starts):
                    rows = order[start : start + batch_size]
                    batch = {key: values[rows] if values.ndim else values for key, values in feeds.items()}
                    batch[number.name] = np.float64(epoch * len(starts) + index + 1)
                    total += float(trainer.run([mean.name, f"^{step.name}"], batch)[0]) * len(rows)
                    bar.set_postfix(epoch=epoch + 1, loss=total / (start + len(rows)), refresh=False)
                    bar.update()
                self._keep(trainer, total, epoch)
                history.append(total / count)
        return history

    def _examples(self, inputs: Any, targets: Array) -> dict[str, Any]:
        given = inputs if isinstance(inputs, Mapping) else self._model._by_position([inputs], {})
        given = self._model._with_defaults(self._model._with_examples(dict(given)))
        feeds = {key: np.asarray(values) for key, values in given.items()}
        lengths = {key: len(values) for key, values in feeds.items() if values.ndim}
        if not targets.ndim or not len(targets) or set(lengths.values()) != {len(targets)}:
            raise FeedError(
                f"each input needs a row for each target, but the targets have shape {targets.shape}: {lengths}"
            )
        return feeds

    def _keep(self, trainer: Model, total_loss: float, epoch: int) -> None:
        """Take over an epoch's weights, unless it has ruined them."""
        trained = {name: variable.read() for name, variable in self._variables(trainer).items()}
        if not math.isfinite(total_loss) or not all(np.isfinite(value).all() for value in trained.values()):
            raise InvalidArgumentError(
                f"training diverged in epoch {epoch + 1}; the weights are those from before it. "
                "Lower the learning_rate, or look for NaN in the examples"
            )
        for name, variable in self._variables(self._model).items():
            variable.assign(trained[name])

    def save(self, out: str | os.PathLike[str]) -> Export:
        """Write the model as `thawgraph.export` does: a frozen .pb or .pbtxt, an .onnx file, or a SavedModel."""
        return export(self._model, out)

    def __repr__(self) -> str:
        return f"<thawgraph.ThawedModel: {len(self._thawed)} thawed weights>"


def _output(cut: Cut, key: str | None) -> Value:
    outputs = {name: value for name, value in cut.outputs.items() if value.dtype.is_floating}
    if key in outputs or (key is None and len(outputs) == 1):
        return outputs[key or next(iter(outputs))]
    if key is None:
        raise UnknownNameError(f"name what to train with output=: a float tensor, such as the outputs {list(outputs)}")
    found = cut.outputs.get(key) or names.find(cut.graph, key, tuple(outputs))
    if not isinstance(found, Value) or not found.dtype.is_floating:
        raise InvalidArgumentError(f"{key!r} is no float tensor, so it cannot be trained. Choose the scores behind it")
    return found
