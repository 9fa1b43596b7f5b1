"""Make up input for a model: shapes that its layers accept, and harmless values."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError, InvalidGraphError, ThawgraphError
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import FAILS, Graph, Node, TensorData, Value
from thawgraph.limits import reserve
from thawgraph.model.dry_run import dry_run, feed_facts, tensors
from thawgraph.model.readers import readers
from thawgraph.model.specs import shape_of
from thawgraph.passes.frames import skip_identities
from thawgraph.runtime.planning import planner
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Shape

if TYPE_CHECKING:
    from thawgraph.model.model import Model

_SIZES = (64, 224, 28, 32, 48, 24, 128, 256, 299, 1)  # tried in turn for an axis that the model leaves open
_MAX_TRIES = 40  # for one input; each costs a shape inference of the whole model
_MAX_VISITED = 200  # nodes between an input and its first layer
_DECODERS = {"DecodeWav": "sound.wav", "DecodeJpeg": "image.jpg", "DecodeBase64": "base64.txt"}
_DECODERS |= dict.fromkeys(("DecodePng", "DecodeImage", "DecodeGif", "DecodeBmp"), "image.png")


class Sketch(NamedTuple):
    """The types and shapes of a call's required inputs, and whether shape inference accepts them."""

    inputs: dict[str, Facts]
    fits: bool


def sketch_inputs(model: Model, given: Mapping[str, Array] | None = None) -> Sketch:
    """Choose a shape for each required input that is not given."""
    stored, given = model._stored, given or {}
    outputs = tensors(stored.graph, (spec.name for spec in model.outputs.values()))
    feeds: dict[Value, Facts] = {}
    wanted: dict[str, Value] = {}
    for key, spec in model.inputs.items():
        if not isinstance(value := names.find(stored.graph, spec.name), Value):
            raise InvalidGraphError(f"the signature's input {key!r} is {spec.name!r}, which is not a tensor")
        feeds[value] = facts = names.declared(value, stored.graph)
        if (array := given.get(key, spec.default)) is not None:
            feeds[value] = feed_facts(np.asarray(array, facts.dtype.numpy if facts.dtype.kind != "unknown" else None))
            continue
        wanted[key] = value
        if spec.shape is not None and not facts.shape.is_static:
            facts.shape = shape_of(spec)

    def fits() -> bool:
        try:
            with planner(model._session.state.limits):
                graph = dry_run(stored, feeds, outputs)
        except ThawgraphError:
            return False
        return not any(map(_fails, graph.nodes))

    is_hopeless = not fits()
    for value in wanted.values():
        facts = feeds[value]
        if facts.shape.is_static:
            continue
        choices = list(itertools.islice(dict.fromkeys(_choices(value, facts, stored.graph)), _MAX_TRIES))
        for facts.shape in () if is_hopeless else choices:
            if fits():
                break
        else:
            facts.shape, is_hopeless = choices[0], True
    return Sketch({key: feeds[value] for key, value in wanted.items()}, not is_hopeless)


def _fails(node: Node) -> bool:
    if node.op == "While":
        return any(_fails(inner) for body in node.bodies() for inner in body.nodes)
    is_emptied = ("Conv" in node.op or "Pool" in node.op) and any(value.shape.size == 0 for value in node.outputs)
    return is_emptied or FAILS in node.attrs or node.op == "_Fail"


def _choices(value: Value, facts: Facts, graph: Graph) -> Iterator[Shape]:
    outlines = [facts.shape]
    if facts.shape.dims is None:
        outlines = [
            shape for shape in (likely_shape(value, graph), Shape(()), Shape.of_rank(1)) if shape.dims is not None
        ]
        # A layer further on still tells the last size, though axes may have been added or removed on the way.
        later = next(filter(None, map(_shape_taken_by, _followers(value, graph))), None)
        last = later[-1] if later and len(later) else UNKNOWN
        outlines += [Shape((*Shape.of_rank(rank - 1), last)) for rank in (2, 3, 4)]
    for size, outline in itertools.product(_SIZES, outlines):
        is_image = len(outline) == 3 and outline[2] in (1, 3) and outline[1] is UNKNOWN  # one, without a batch axis
        dims = [(size if axis or is_image else 1) if dim is UNKNOWN else dim for axis, dim in enumerate(outline)]
        if len(outline) == 4 and outline[3] is UNKNOWN and outline[1] is UNKNOWN:
            yield from (Shape((*dims[:3], channels)) for channels in (3, 1))
        else:
            yield Shape(dims)
        if size == _SIZES[0] and len(outline) < 3:  # the first axis may be time
            yield Shape(size if dim is UNKNOWN else dim for dim in outline)


def _followers(value: Value, graph: Graph, passes: Callable[[Node], bool] = lambda node: True) -> Iterator[Node]:
    """Yield the nodes that follow a tensor, nearest first, looking beyond those that `passes`."""
    read_by = readers(graph)
    pending, seen = deque(read_by[value]), set[Node]()
    while pending and len(seen) < _MAX_VISITED:
        if (node := pending.popleft()) not in seen and node.op != "Shape":
            seen.add(node)
            yield node
            pending += [reader for output in node.outputs if passes(node) for reader in read_by[output]]


def likely_shape(value: Value, graph: Graph) -> Shape:
    """Return the shape that the file or the first layer suggests for an input that declares none."""
    if (hinted := names.hinted_shape(value)).dims:
        return hinted
    return next(filter(None, map(_shape_taken_by, _followers(value, graph, _keeps_shape))), ANY_SHAPE)


def _keeps_shape(node: Node) -> bool:
    is_scaling = node.op in ("Add", "AddV2", "Sub", "Mul", "RealDiv") and any(v.node.op == "Const" for v in node.inputs)
    return is_scaling or node.op in ("Identity", "Cast", "BiasAdd")


def _shape_taken_by(node: Node) -> Shape | None:
    if len(node.inputs) != 2:
        return None
    operand = skip_identities(node.inputs[1]).node
    operand = operand.inputs[0].node if operand.op == "ReadVariableOp" and operand.inputs else operand
    data = operand.attrs.get("value", operand.attrs.get("shape"))
    if node.op == "Reshape" and isinstance(data, TensorData) and data.dtype.is_integer:
        return Shape(UNKNOWN if size < 0 else size for size in data.array.ravel().tolist())
    sizes = data.shape if isinstance(data, TensorData) else data.dims if isinstance(data, Shape) else None
    if node.op == "MatMul" and sizes and len(sizes) == 2:
        return Shape((UNKNOWN, sizes[bool(node.attrs.get("transpose_b"))]))
    if node.op in ("Conv2D", "DepthwiseConv2dNative") and sizes and len(sizes) == 4:
        return Shape.of_rank(4).replace(1 if node.attrs.get("data_format") == b"NCHW" else 3, sizes[2])
    return None


def encoded_file(model: Model, key: str) -> str | None:
    """Where a string input holds a file that the model decodes, return a name for such a file."""
    graph = model._stored.graph
    (value,) = tensors(graph, [model.inputs[key].name])
    if names.declared(value, graph).dtype is not dtypes.string:
        return None
    return next((_DECODERS[node.op] for node in _followers(value, graph) if node.op in _DECODERS), None)


def plain_value(dtype: DType) -> Any:
    """Return a value that suits most uses: as a length, an index, a ratio or a divisor."""
    return {"string": "text", "float": 0.5, "bool": False}.get(dtype.kind, 1)


def random_array(facts: Facts, generator: np.random.Generator) -> Array:
    dtype, shape = facts.dtype, facts.shape.static()
    # Random numbers are drawn in 64 bits.
    reserve(math.prod(shape) * max(dtype.numpy.itemsize, 8), f"a generated input of {dtype}{facts.shape}")
    if dtype.is_floating and shape:
        return generator.random(shape).astype(dtype.numpy)
    if dtype.is_integer and len(shape) > 1:  # pixels, or else indices into a table of unknown size
        return generator.integers(256 if dtype is dtypes.uint8 else 2, size=shape).astype(dtype.numpy)
    array = np.full(shape, plain_value(dtype), dtype.numpy)
    return dtypes.as_strings(array) if dtype is dtypes.string else array


def generated_inputs(model: Model, given: Mapping[str, Array] | None = None, seed: int = 0) -> dict[str, Array]:
    """Return a value for each required input that is not given."""
    generator, arrays = np.random.default_rng(seed), {}
    for key, facts in sketch_inputs(model, given).inputs.items():
        if facts.dtype.kind in ("unknown", "handle") or encoded_file(model, key):
            needs = (
                f"the bytes of a file such as {encoded_file(model, key)}"
                if facts.dtype is dtypes.string
                else facts.dtype
            )
            raise FeedError(f"cannot make up a value for {key!r}, which takes {needs}. Give a real one")
        if features := model._example_features.get(key):
            record = {name: plain_value(dtype) for name, dtype in features.items()}
            encoded = model._with_examples({key: [record]})[key]
            arrays[key] = np.resize(encoded, facts.shape.static())
        else:
            arrays[key] = random_array(facts, generator)
    return arrays
