#!/bin/sh
# Runs go vet and golangci-lint on every module of the checkout.
set -eu

cd "$(dirname "$0")/.."
scripts/toolkit.sh lint
lint=$PWD/.toolkit/lint/bin/golangci-lint
status=0
for file in $(git ls-files --cached --others --exclude-standard ':(glob)**/go.mod' ':!*/testdata/*'); do
	module=$(dirname "$file")
	[ -n "$(go list -C "$module" -e ./... 2>/dev/null)" ] || continue # a module of tools alone
	echo "lint $module"
	cgo=0 # as the tests are built, so that they share the build cache
	[ "$module" != examples/glwindow ] || cgo=1
	(cd "$module" && export CGO_ENABLED=$cgo && go vet ./... && "$lint" run ./...) || status=1
done
for os in windows darwin; do
	echo "vet for $os"
	GOOS=$os CGO_ENABLED=0 go vet -trimpath ./... || status=1 # with the flags of the release builds
done
exit $status
