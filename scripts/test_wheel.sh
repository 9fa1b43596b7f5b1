#!/usr/bin/env bash
# Install the wheel with the oldest or the newest Python and dependencies that we support, and test it. Needs uv.
#
#     scripts/test_wheel.sh oldest|newest [PYTEST ARGUMENTS...]
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
  oldest) python=3.10 resolution=lowest-direct ;;
  newest) python=3.14 resolution=highest ;;
  *) echo "usage: $0 oldest|newest [PYTEST ARGUMENTS...]" >&2 && exit 2 ;;
esac
export VIRTUAL_ENV="$PWD/.venv-$1"

uv venv --clear --python "$python" "$VIRTUAL_ENV"
uv pip install --resolution "$resolution" --requirements pyproject.toml --extra all
uv pip freeze > "$VIRTUAL_ENV/versions.txt"  # so that the test tools cannot move them
uv build --out-dir "$VIRTUAL_ENV/dist"
uv pip install --constraints "$VIRTUAL_ENV/versions.txt" "$(echo "$VIRTUAL_ENV"/dist/*.whl)[dev]"
"$VIRTUAL_ENV/bin/python" -m pytest "${@:2}"
