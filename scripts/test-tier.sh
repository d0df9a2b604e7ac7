#!/usr/bin/env bash
# test-tier.sh TAG [FLAG...] runs the tests that exist only under a build tag, and not the others of their packages.
set -euo pipefail
tag=$1
shift

test_files() {
	go list "$@" -f '{{range .TestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .XTestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}' ./... | sort
}

mapfile -t files < <(comm -13 <(test_files) <(test_files -tags "$tag"))
if ((${#files[@]} == 0)); then
	echo "no test has the build tag $tag" >&2
	exit 1
fi
mapfile -t packages < <(dirname "${files[@]}" | sort -u)
names=$(sed -nE 's/^func (Test\w+)\(\w+ \*testing\.T\).*/\1/p' "${files[@]}" | sort -u | paste -sd '|')
exec go test -tags "$tag" -count=1 -run "^($names)\$" "$@" "${packages[@]}"
