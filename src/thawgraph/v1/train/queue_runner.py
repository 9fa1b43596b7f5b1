"""`tf.train.queue_runner`: threads that fill queues."""

from thawgraph.v1._data.queue_runners import QueueRunner, add_queue_runner, start_queue_runners

__all__ = ["QueueRunner", "add_queue_runner", "start_queue_runners"]
