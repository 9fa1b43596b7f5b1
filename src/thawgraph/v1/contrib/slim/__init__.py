"""TF-Slim: layers with scoped defaults, model variables and a training loop."""

from thawgraph.v1._layers.contrib.arg_scope import add_arg_scope, arg_scope, current_arg_scope, has_arg_scope
from thawgraph.v1._layers.contrib.norms import batch_norm, group_norm, instance_norm, layer_norm
from thawgraph.v1._layers.contrib.plain_layers import (
    avg_pool2d,
    avg_pool3d,
    dropout,
    flatten,
    max_pool2d,
    max_pool3d,
    one_hot_encoding,
    repeat,
    softmax,
    stack,
    unit_norm,
)
from thawgraph.v1._layers.contrib.regularizers import (
    apply_regularization,
    l1_l2_regularizer,
    l1_regularizer,
    l2_regularizer,
    sum_regularizer,
    variance_scaling_initializer,
    xavier_initializer,
    xavier_initializer as xavier_initializer_conv2d,
)
from thawgraph.v1._layers.contrib.training import OPTIMIZER_CLS_NAMES, optimize_loss
from thawgraph.v1._layers.contrib.variables import (
    add_model_variable,
    assign_from_checkpoint,
    assign_from_checkpoint_fn,
    assign_from_values,
    assign_from_values_fn,
    filter_variables,
    get_local_variables,
    get_model_variables,
    get_trainable_variables,
    get_unique_variable,
    get_variable_full_name,
    get_variables,
    get_variables_by_name,
    get_variables_by_suffix,
    get_variables_to_restore,
    global_variable,
    local_variable,
    model_variable,
    variable,
)
from thawgraph.v1._layers.contrib.weighted_layers import (
    bias_add,
    convolution,
    convolution1d,
    convolution1d as conv1d,
    convolution2d,
    convolution2d as conv2d,
    convolution2d_transpose,
    convolution2d_transpose as conv2d_transpose,
    convolution3d,
    convolution3d as conv3d,
    convolution3d_transpose,
    convolution3d_transpose as conv3d_transpose,
    embed_sequence,
    fully_connected,
    linear,
    relu,
    relu6,
    separable_convolution2d,
    separable_convolution2d as separable_conv2d,
)
from thawgraph.v1._variables.listing import create_global_step, get_global_step, get_or_create_global_step
from thawgraph.v1.contrib import layers, losses, metrics
from thawgraph.v1.contrib.layers import utils
from thawgraph.v1.contrib.slim import learning

__all__ = [
    "OPTIMIZER_CLS_NAMES", "add_arg_scope", "add_model_variable", "apply_regularization", "arg_scope",
    "assign_from_checkpoint", "assign_from_checkpoint_fn", "assign_from_values", "assign_from_values_fn", "avg_pool2d",
    "avg_pool3d", "batch_norm", "bias_add", "conv1d", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "convolution", "convolution1d", "convolution2d", "convolution2d_transpose", "convolution3d",
    "convolution3d_transpose", "create_global_step", "current_arg_scope", "dropout", "embed_sequence",
    "filter_variables", "flatten", "fully_connected", "get_global_step", "get_local_variables", "get_model_variables",
    "get_or_create_global_step", "get_trainable_variables", "get_unique_variable", "get_variable_full_name",
    "get_variables", "get_variables_by_name", "get_variables_by_suffix", "get_variables_to_restore", "global_variable",
    "group_norm", "has_arg_scope", "instance_norm", "l1_l2_regularizer", "l1_regularizer", "l2_regularizer",
    "layer_norm", "layers", "learning", "linear", "local_variable", "losses", "max_pool2d", "max_pool3d", "metrics",
    "model_variable", "one_hot_encoding", "optimize_loss", "relu", "relu6", "repeat", "separable_conv2d",
    "separable_convolution2d", "softmax", "stack", "sum_regularizer", "unit_norm", "utils", "variable",
    "variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d",
]  # fmt: skip
