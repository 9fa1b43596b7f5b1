"""SignatureDefs, and the signatures of the session bundles that came before them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from thawgraph import dtypes
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.formats.tensors import decode_shape, tensor_data
from thawgraph.proto import parse
from thawgraph.shapes import ANY_SHAPE


def read_signatures(meta_graph: Any) -> dict[str, SignatureInfo]:
    if not meta_graph.signature_def and "serving_signatures" in meta_graph.collection_def:
        for item in meta_graph.collection_def["serving_signatures"].any_list.value:
            return _session_bundle_signatures(parse("Signatures", item.value))
    return {
        key: SignatureInfo(
            {name: _tensor_info(info) for name, info in sorted(signature.inputs.items())},
            {name: _tensor_info(info) for name, info in sorted(signature.outputs.items())},
            signature.method_name,
            {name: tensor_data(tensor) for name, tensor in sorted(signature.defaults.items())},
        )
        for key, signature in sorted(meta_graph.signature_def.items())
        if not key.startswith("__saved_model_")
    }


def _tensor_info(info: Any) -> TensorInfo:
    if info.HasField("composite_tensor"):
        return _composite_info(info.composite_tensor)
    dtype = dtypes.from_number(info.dtype)
    shape = decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else ANY_SHAPE
    if info.HasField("coo_sparse"):
        roles = ("indices", "values", "dense_shape")
        return TensorInfo("", dtype, shape, {role: getattr(info.coo_sparse, f"{role}_tensor_name") for role in roles})
    return TensorInfo(info.name, dtype, shape)


def _composite_info(composite: Any) -> TensorInfo:
    spec, names = composite.type_spec, [component.name for component in composite.components]
    if spec.type_spec_class == spec.SPARSE_TENSOR_SPEC:
        roles = ["indices", "values", "dense_shape"]
    elif spec.type_spec_class == spec.RAGGED_TENSOR_SPEC:
        roles = ["values", *(f"row_splits_{level}" for level in range(len(names) - 1))]  # outermost first
    else:
        roles = [f"component_{index}" for index in range(len(names))]
    state = spec.type_state.tuple_value.values  # for these two: shape, dtype, and more
    dtype, shape = dtypes.unknown, ANY_SHAPE
    if len(state) >= 2 and state[0].HasField("tensor_shape_value"):
        dtype, shape = dtypes.from_number(state[1].tensor_dtype_value), decode_shape(state[0].tensor_shape_value)
    return TensorInfo("", dtype, shape, dict(zip(roles, names, strict=False)))


def _session_bundle_signatures(bundle: Any) -> dict[str, SignatureInfo]:
    """Convert them, with the keys that TensorFlow Serving gives them. They record no types or shapes."""
    named = dict(bundle.named_signatures.items())
    signatures = {}
    for key, signature in sorted({**named, DEFAULT_KEY: bundle.default_signature}.items()):
        if signature.HasField("regression_signature"):
            regress = signature.regression_signature
            signatures[key] = _bound({"inputs": regress.input}, {"outputs": regress.output}, "regress")
        elif signature.HasField("classification_signature"):
            classify = signature.classification_signature
            outputs = {"classes": classify.classes, "scores": classify.scores}
            signatures[key] = _bound({"inputs": classify.input}, outputs, "classify")
    if "inputs" in named and "outputs" in named:
        key = f"{DEFAULT_KEY}_from_named" if DEFAULT_KEY in signatures else DEFAULT_KEY
        signatures[key] = _bound(named["inputs"].generic_signature.map, named["outputs"].generic_signature.map)
    return signatures


def _bound(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str = "predict") -> SignatureInfo:
    def infos(bindings: Mapping[str, Any]) -> dict[str, TensorInfo]:
        names = {key: bindings[key].tensor_name for key in sorted(bindings)}
        return {key: TensorInfo(name, dtypes.unknown, ANY_SHAPE) for key, name in names.items() if name}

    return SignatureInfo(infos(inputs), infos(outputs), f"tensorflow/serving/{method}")
