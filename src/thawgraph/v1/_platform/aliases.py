"""Make `import tensorflow` give `thawgraph.v1`, for programs that cannot be changed."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Old programs import TensorFlow's inner modules. For each, by its last name: the namespaces that hold its names,
# after which the top one is tried. One with a colon is a private module of ours.
_INNER_MODULES = {
    **dict.fromkeys([
        "ops", "array_ops", "gen_array_ops", "constant_op", "control_flow_ops", "clip_ops", "check_ops",
        "functional_ops", "gradients", "gradients_impl", "init_ops", "partitioned_variables", "random_ops",
        "random_seed", "session", "sparse_ops", "sparse_tensor", "standard_ops", "state_ops", "string_ops", "template",
        "tensor_array_ops", "tensor_shape", "tensor_util", "variable_scope", "variables", "importer", "load_library",
        "script_ops", "logging_ops", "parsing_ops", "data_flow_ops", "io_ops", "graph_pb2", "node_def_pb2",
        "attr_value_pb2", "config_pb2", "meta_graph_pb2", "summary_pb2", "event_pb2", "indexed_slices", "deprecation",
    ], ""),
    **dict.fromkeys(("math_ops", "gen_math_ops", "linalg_ops", "special_math_ops"), "math linalg"),
    **dict.fromkeys(("nn", "nn_ops", "gen_nn_ops", "nn_impl", "embedding_ops", "rnn", "ctc_ops"), "nn"),
    **dict.fromkeys(("rnn_cell", "rnn_cell_impl"), "nn.rnn_cell"),
    **dict.fromkeys([
        "optimizer", "adam", "momentum", "gradient_descent", "rmsprop", "adagrad", "saver", "training", "training_util",
        "queue_runner", "coordinator", "input", "learning_rate_decay", "basic_session_run_hooks", "session_run_hook",
        "monitored_session", "supervisor", "checkpoint_utils", "checkpoint_management", "pywrap_tensorflow",
        "py_checkpoint_reader", "graph_io", "example_pb2", "feature_pb2",
    ], "train"),
    **dict.fromkeys(("base", "core", "convolutional", "normalization", "pooling"), "layers"),
    **{name: name for name in ("dtypes", "errors", "graph_util", "gfile", "flags", "app", "nest", "compat", "summary")},
    **{name: f"saved_model.{name}" for name in ("builder", "loader", "tag_constants", "signature_constants")},
    **{name: f"saved_model.{name}" for name in ("signature_def_utils", "utils")},
    "errors_impl": "errors",
    "image_ops": "image",
    "lookup_ops": "lookup contrib.lookup",
    "tf_logging": "logging",
    "moving_averages": ":_training.moving_averages",
    "slot_creator": ":_training.slots",
    "training_ops": "raw_ops",
    "device_lib": ":_platform.hardware",
    "timeline": ":_platform.timeline",
}  # fmt: skip
_INNER_PACKAGES = {
    "python", "core", "ops", "framework", "platform", "training", "util", "client", "layers", "lib", "io",
    "saved_model", "protobuf", "example",
}  # fmt: skip


def _public(parts: Sequence[str]) -> Any:
    return functools.reduce(getattr, parts, importlib.import_module("thawgraph.v1"))


def _namespace(name: str) -> Any:
    return importlib.import_module(f"thawgraph.v1.{name[1:]}") if name[0] == ":" else _public(name.split("."))


def _namespaces(parts: list[str]) -> list[Any]:
    """Return where the names of the module `tensorflow.<parts>` are. Raise `AttributeError` if it has no twin."""
    if parts[:1] == ["contrib"] and "python" in parts:  # contrib.layers.python.layers.utils
        outer = _public(parts[: parts.index("python")])
        return [inner for inner in (getattr(outer, parts[-1], None), outer) if isinstance(inner, ModuleType)]
    if parts[:1] not in (["python"], ["core"]):
        if not isinstance(found := _public(parts), ModuleType):
            raise AttributeError(f"tf.{'.'.join(parts)} is not a module")
        return [found]
    if parts[-1] in _INNER_MODULES and (len(parts) > 2 or parts[-1] not in _INNER_PACKAGES):
        return [*map(_namespace, _INNER_MODULES[parts[-1]].split()), _public(())]
    if parts[-1] in _INNER_PACKAGES:
        return []
    raise AttributeError("it is one of TensorFlow's inner modules, and thawgraph.v1 has no twin of it")


class _Alias(ModuleType):
    """Stands in for a module without being it, so that importing its children leaves ours as they are."""

    def __init__(self, name: str, namespaces: Sequence[Any]) -> None:
        super().__init__(name)
        self.__namespaces = namespaces

    def __dir__(self) -> list[str]:
        return sorted({name for namespace in self.__namespaces for name in dir(namespace) if name[0] != "_"})

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return dir(self)
        if not self.__namespaces:
            raise AttributeError(f"{self.__name__} has no {name!r} in thawgraph.v1")
        found = next((namespace for namespace in self.__namespaces if hasattr(namespace, name)), self.__namespaces[0])
        return getattr(found, name)


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, *parts = fullname.split(".")
        if top not in ("tensorflow", "tf_slim"):
            return None
        try:
            namespaces = _namespaces(parts if top == "tensorflow" else ["contrib", "slim", *parts])
        except AttributeError as error:
            raise ModuleNotFoundError(f"cannot import {fullname}: {error}", name=fullname) from None
        return ModuleSpec(fullname, self, loader_state=namespaces, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name, spec.loader_state)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


def stand_in_for_tensorflow() -> None:
    """Resolve `tensorflow`, `tensorflow.compat.v1` and their modules to ours, for the rest of the process."""
    sys.meta_path.insert(0, _Finder())
