#!/usr/bin/env bash
# cluster-packages.sh lists the packages that start a control plane in their tests, with no build tag.
set -euo pipefail
harness=$(go list ./integration/cluster)

echo "$harness"
go list -f '{{.ImportPath}} {{join .TestImports " "}} {{join .XTestImports " "}} ' ./... | grep -F " $harness " | cut -d' ' -f1
