#!/usr/bin/env bash
# run-parts.sh RUN takes lines of "NAME COMMAND" from standard input, runs each command, and ends with a line for each.
# A failure does not stop the later parts. With RESUME=1, a part that passed in the last run of that name is not run again.
# With JOBS above 1, that many parts run at a time, and their output goes only to their logs.
set -euo pipefail
run=$1
results=${RESULTS:-.cache/results}/$run
commit=$(git describe --always --dirty 2>/dev/null || echo "no commit")

jobs=${JOBS:-1}
if [[ ! $jobs =~ ^[1-9][0-9]*$ ]]; then
	echo "JOBS is '$jobs'; give the number of parts to run at a time, such as 2" >&2
	exit 2
fi

case ${RESUME:-0} in
0) rm -f "$results"/*.passed "$results"/*.log ;;
1) ;;
*)
	echo "RESUME is '$RESUME'; give 1 to skip the parts that have passed, or 0 to run them all" >&2
	exit 2
	;;
esac
mkdir -p "$results"

mapfile -t parts
if ((${#parts[@]} == 0)); then
	echo "$run has no parts" >&2
	exit 1
fi

record_of() {
	echo "$results/${1//\//-}"
}

run_part() {
	local name=$1 command=$2 record
	record=$(record_of "$name")
	echo "=== $name"
	if ((jobs > 1)); then
		exec >/dev/null
	fi
	SECONDS=0
	if bash -euo pipefail -c "$command" </dev/null 2>&1 | tee "$record.log"; then
		echo "$SECONDS s, at $commit" >"$record.passed"
	fi
}

# xargs keeps the jobs going, and they stay in the foreground, where Ctrl-C reaches them.
export results commit jobs
export -f record_of run_part
for part in "${parts[@]}"; do
	name=${part%% *}
	if [[ ! -f $(record_of "$name").passed ]]; then
		printf '%s\0' "$name" "${part#* }"
	fi
done | xargs -0 -r -n 2 -P "$jobs" bash -euo pipefail -c 'run_part "$@"' run_part

echo
passed=0
for part in "${parts[@]}"; do
	name=${part%% *}
	record=$(record_of "$name")
	if [[ -f $record.passed ]]; then
		echo "ok    $name in $(<"$record.passed")"
		passed=$((passed + 1))
	else
		echo "FAIL  $name; see $record.log"
	fi
done
echo "$run: $passed of ${#parts[@]} parts passed"
((passed == ${#parts[@]}))
