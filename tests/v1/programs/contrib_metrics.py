"""Slim's streaming metrics, which take the predictions first."""


def main(tf):
    metrics = tf.contrib.slim.metrics
    labels, guesses = tf.constant([1, 0, 1, 1, 0]), tf.constant([1, 1, 0, 0, 0])
    scores, weights = tf.constant([0.9, 0.6, 0.4, 0.2, 0.1]), tf.constant([1.0, 2, 1, 1, 3])
    values, updates = metrics.aggregate_metric_map(
        {
            "accuracy": metrics.streaming_accuracy(guesses, labels, weights),
            "auc": metrics.streaming_auc(scores, labels, None, 10),
            "precision": metrics.streaming_precision(guesses, labels),
            "recall": metrics.streaming_recall(guesses, labels),
            "iou": metrics.streaming_mean_iou(guesses, labels, 2),
            "mean": metrics.streaming_mean(scores, weights),
            "absolute": metrics.streaming_mean_absolute_error(scores, weights),
            "squared": metrics.streaming_mean_squared_error(scores, weights),
            "root": metrics.streaming_root_mean_squared_error(scores, weights),
        }
    )
    yield "totals", [v.name for v in tf.local_variables()]
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        yield "updates", sess.run(updates)
        yield "values", sess.run(values)
