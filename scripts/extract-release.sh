#!/usr/bin/env bash
# extract-release.sh RELEASE DIRECTORY [PATH...] copies a release's files, or some of them, from git's history.
set -euo pipefail
release=$1
directory=$2
shift 2

if ! git rev-parse --quiet --verify "$release^{commit}" >/dev/null; then
	echo "release $release is not in this clone's history; get it with: git fetch --unshallow --tags" >&2
	exit 1
fi
mkdir -p "$directory"
git archive "$release" -- "$@" | tar -x -C "$directory"
