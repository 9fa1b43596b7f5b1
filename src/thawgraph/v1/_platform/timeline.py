"""`tensorflow.python.client.timeline`: a traced run, for Chrome's or Perfetto's viewer."""

from __future__ import annotations

import json
from typing import Any


class Timeline:
    """Takes the `step_stats` of a `RunMetadata`."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        self._step_stats = step_stats

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """Return the time of each node as JSON. Tensors and memory are not shown, whatever the options say."""
        events: list[dict[str, Any]] = []
        for number, device in enumerate(self._step_stats.dev_stats):
            events.append({"ph": "M", "name": "process_name", "pid": number, "args": {"name": device.device}})
            for node in device.node_stats:
                op = node.timeline_label.partition(" = ")[2].partition("(")[0]
                place = {"pid": number, "tid": 0, "ts": node.all_start_micros, "dur": node.all_end_rel_micros}
                events.append({"ph": "X", "cat": "Op", "name": op, **place, "args": {"name": node.node_name, "op": op}})
        return json.dumps({"traceEvents": events})
