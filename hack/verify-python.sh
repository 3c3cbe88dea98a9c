#!/usr/bin/env bash
# Runs ruff on all Python, and mypy on the Python that is not a test.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_tools ruff mypy
files=$(scripts py 'python[0-9.]*')
status=0
xargs -d '\n' ruff check <<<"$files" || status=1
grep -E '^(hack|test/bench|test/support)/' <<<"$files" | grep -v '/test_[^/]*$' | xargs -d '\n' mypy || status=1
exit "$status"
