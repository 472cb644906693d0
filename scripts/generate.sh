#!/bin/sh
# Regenerates cuda/, nvrtc/, nvjitlink/, nvvm/, nvml/, cudax/ and
# tools/gensyms/data, and then the *_gen.go files that "purecuda gen" writes.
#
#   scripts/generate.sh [SET | ROOT]
#
# The argument names the headers to generate from: a set that scripts/toolkit.sh
# knows, or the root of a toolkit or conda prefix. The default is the first of
# $supported. The older sets there supply the functions that have been replaced.
set -eu

supported="13.2 12.9"

checkout=$(cd "$(dirname "$0")/.." && pwd)
newest=${1:-${supported%% *}}

# roots installs the sets that hold one release's headers, and lists their folders.
roots() {
	"$checkout/scripts/toolkit.sh" "$1" "headers-$1" nccl || return
	echo "$checkout/.toolkit/$1:$checkout/.toolkit/headers-$1:$checkout/.toolkit/nccl"
}

case $newest in
*/*) first=$(cd "$newest" && pwd):$(roots "${supported%% *}") ;; # the sets supply the libraries that it lacks
*) first=$(roots "$newest") ;;
esac
set -- "$first"
for name in $supported; do
	older=$(roots "$name")
	set -- "$@" "$older"
done

go run -C "$checkout/tools/gensyms" . -root "$checkout" "$@"

# Cubins from the oldest NVRTC load on every supported driver.
cd "$checkout"
PURECUDA_TOOLKIT="$checkout/.toolkit/${supported##* }" go generate ./cmd/... ./compute/... ./examples/... ./tools/bench
