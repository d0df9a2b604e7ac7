#!/usr/bin/env bash
# check-generated.sh COMMAND... fails if the command changes a file that git does not ignore. Uncommitted work is no fault.
set -euo pipefail

checksums() {
	git ls-files -z --cached --others --exclude-standard | sort -zu | { xargs -0 sha256sum 2>/dev/null || true; }
}

before=$(checksums)
"$@"
if ! changes=$(diff <(echo "$before") <(checksums)); then
	echo "These generated files were stale. They are fresh now; commit them:" >&2
	sed -nE 's/^[<>] \w+ //p' <<<"$changes" | sort -u >&2
	exit 1
fi
