"""Optimisers, checkpoints, input queues and training loops."""

from thawgraph.v1._data.batching import batch, batch_join, shuffle_batch, shuffle_batch_join
from thawgraph.v1._data.coordinator import Coordinator
from thawgraph.v1._data.producers import (
    input_producer,
    limit_epochs,
    match_filenames_once,
    range_input_producer,
    slice_input_producer,
    string_input_producer,
)
from thawgraph.v1._data.queue_runners import QueueRunner, add_queue_runner, start_queue_runners
from thawgraph.v1._data.records import (
    BytesList,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    SequenceExample,
)
from thawgraph.v1._saving.files import write_graph
from thawgraph.v1._saving.initializing import init_from_checkpoint, warm_start
from thawgraph.v1._saving.meta_graphs import export_meta_graph, import_meta_graph
from thawgraph.v1._saving.reader import NewCheckpointReader, list_variables, load_checkpoint, load_variable
from thawgraph.v1._saving.saver import Saver
from thawgraph.v1._saving.state import (
    SaverDef,
    checkpoint_exists,
    checkpoints_iterator,
    generate_checkpoint_state_proto,
    get_checkpoint_mtimes,
    get_checkpoint_state,
    latest_checkpoint,
    remove_checkpoint,
    update_checkpoint_state,
)
from thawgraph.v1._summaries.events import summary_iterator
from thawgraph.v1._training.hook import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from thawgraph.v1._training.hooks import (
    CheckpointSaverHook,
    CheckpointSaverListener,
    FeedFnHook,
    FinalOpsHook,
    LoggingTensorHook,
    NanLossDuringTrainingError,
    NanTensorHook,
    StepCounterHook,
    StopAtStepHook,
    SummarySaverHook,
)
from thawgraph.v1._training.monitored import MonitoredSession, MonitoredTrainingSession, SingularMonitoredSession
from thawgraph.v1._training.moving_averages import ExponentialMovingAverage
from thawgraph.v1._training.optimizer import Optimizer
from thawgraph.v1._training.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from thawgraph.v1._training.replicas import ClusterSpec, replica_device_setter
from thawgraph.v1._training.scaffold import ChiefSessionCreator, Scaffold
from thawgraph.v1._training.schedules import (
    cosine_decay,
    cosine_decay_restarts,
    exponential_decay,
    inverse_time_decay,
    linear_cosine_decay,
    natural_exp_decay,
    piecewise_constant,
    piecewise_constant as piecewise_constant_decay,
    polynomial_decay,
)
from thawgraph.v1._training.supervisor import Supervisor
from thawgraph.v1._variables.listing import create_global_step, get_global_step, get_or_create_global_step, global_step
from thawgraph.v1.train import queue_runner

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "BytesList", "CheckpointSaverHook",
    "CheckpointSaverListener", "ChiefSessionCreator", "ClusterSpec", "Coordinator", "Example",
    "ExponentialMovingAverage", "Feature", "FeatureList", "FeatureLists", "Features", "FeedFnHook", "FinalOpsHook",
    "FloatList", "FtrlOptimizer", "GradientDescentOptimizer", "Int64List", "LoggingTensorHook", "MomentumOptimizer",
    "MonitoredSession", "MonitoredTrainingSession", "NanLossDuringTrainingError", "NanTensorHook",
    "NewCheckpointReader", "Optimizer", "ProximalAdagradOptimizer", "ProximalGradientDescentOptimizer", "QueueRunner",
    "RMSPropOptimizer", "Saver", "SaverDef", "Scaffold", "SecondOrStepTimer", "SequenceExample", "SessionRunArgs",
    "SessionRunContext", "SessionRunHook", "SessionRunValues", "SingularMonitoredSession", "StepCounterHook",
    "StopAtStepHook", "SummarySaverHook", "Supervisor", "add_queue_runner", "batch", "batch_join", "checkpoint_exists",
    "checkpoints_iterator", "cosine_decay", "cosine_decay_restarts", "create_global_step", "exponential_decay",
    "export_meta_graph", "generate_checkpoint_state_proto", "get_checkpoint_mtimes", "get_checkpoint_state",
    "get_global_step", "get_or_create_global_step", "global_step", "import_meta_graph", "init_from_checkpoint",
    "input_producer", "inverse_time_decay", "latest_checkpoint", "limit_epochs", "linear_cosine_decay",
    "list_variables", "load_checkpoint", "load_variable", "match_filenames_once", "natural_exp_decay",
    "piecewise_constant", "piecewise_constant_decay", "polynomial_decay", "queue_runner", "range_input_producer",
    "remove_checkpoint", "replica_device_setter", "shuffle_batch", "shuffle_batch_join", "slice_input_producer",
    "start_queue_runners", "string_input_producer", "summary_iterator", "update_checkpoint_state", "warm_start",
    "write_graph",
]  # fmt: skip
