#!/bin/sh
# Checks that the last commit works once it has left the checkout: installed by
# "go install" from a git URL, unpacked from "make dist", and imported by a program
# that then runs with no toolkit, on the stand-in driver. Needs no GPU. Needs git,
# make, gcc, zip, unzip, readelf and the 13.2 toolkit.
#
# Every build has -trimpath, so that the usual build cache serves the next run.
set -eu

cd "$(dirname "$0")/.."
scripts/toolkit.sh 13.2
PURECUDA_TOOLKIT=$(cd .toolkit/13.2 && pwd -P)
module=$(go list -m)
version=v0.0.0-installtest
host=$(go env GOOS)_$(go env GOARCH)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
git -c advice.detachedHead=false clone --quiet --no-tags . "$work/repo"
git -C "$work/repo" tag "$version"

# The module comes from that clone alone, and into a module cache of its own, so
# that the made-up version is forgotten. The usual cache supplies the dependencies.
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOPROXY GOMODCACHE="$work/modules" GOPRIVATE="$module" GOBIN="$work/bin" GOWORK=off CGO_ENABLED=0 PURECUDA_TOOLKIT
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$work/repo.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
cd "$work"

# expect STATUS TEXT COMMAND... runs a command, which must end with STATUS and print TEXT.
expect() {
	want=$1 text=$2 status=0
	shift 2
	out=$("$@" 2>&1) || status=$?
	[ "$status" = "$want" ] && printf '%s\n' "$out" | grep -qF -- "$text" && return
	printf '%s\nFAIL %s: expected status %s and "%s", and the status was %s\n' "$out" "$*" "$want" "$text" "$status" >&2
	exit 1
}

check_command() {
	expect 0 "purecuda $version " "$1" version
	expect 0 "$PURECUDA_TOOLKIT/lib/libnvrtc.so.13" "$1" find nvrtc
	expect 1 "bytes of cubin" env PURECUDA_LIB_CUDA=none "$1" doctor
	expect 2 "Did you mean" "$1" find nvrct
}

go install -trimpath "$module/cmd/purecuda@$version"
check_command bin/purecuda
echo "ok   go install"

make -s -C repo dist >/dev/null
(cd repo/dist && sha256sum --check --quiet SHA256SUMS)
for archive in repo/dist/*.tar.gz; do tar -xzf "$archive"; done
unzip -q repo/dist/*.zip
unpacked=$work/purecuda_${version}_$host/purecuda
check_command "$unpacked"
expect 0 GOOS=windows go version -m "purecuda_${version}_windows_amd64/purecuda.exe"
# The docs promise that a Linux binary needs glibc's loader, and no library but glibc's.
expect 0 /lib64/ld-linux-x86-64.so.2 readelf -l "purecuda_${version}_linux_amd64/purecuda"
expect 0 /lib/ld-linux-aarch64.so.1 readelf -l "purecuda_${version}_linux_arm64/purecuda"
needed=$(readelf -d purecuda_*_linux_*/purecuda | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' | sort -u | xargs)
expect 0 "[libc.so.6 libdl.so.2 libpthread.so.0]" echo "[$needed]"
echo "ok   make dist"

mkdir user
cd user
cat >square.cu <<END
extern "C" __global__ void square(int *x) { x[threadIdx.x] *= x[threadIdx.x]; }
END
cat >main.go <<END
package main

import (
	"errors"
	"fmt"
	"log"

	"$module/compute/algo"
	"$module/core"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	dev := must(core.GetDevice(0))
	stream, kernels := must(dev.NewStream(nil)), must(LoadSquareKernels(dev))
	values := []int32{3, -1, 2}
	x := must(core.Upload(stream, values))
	err := errors.Join(kernels.Square(stream, core.Grid1D(3, 3), x), algo.Sort(stream, x, x), x.CopyToHost(stream, values))
	fmt.Println("sorted on", dev.Name(), must(values, err))
}
END
printf 'module example.com/user\n\nrequire %s %s\n' "$module" "$version" >go.mod
expect 0 "" "$unpacked" gen --no-cache --arch compute_75 square.cu
expect 0 "" ../bin/purecuda gen --check --arch compute_75 square.cu
expect 0 "" go mod tidy
expect 0 "" go build -trimpath .
gcc -shared -fPIC -pthread -w -D_GNU_SOURCE -DSTANDIN_VERSION=13020 -I "$PURECUDA_TOOLKIT"/targets/*/include \
	-o ../libcuda.so ../repo/internal/testing/standin/driver/*.c ../repo/tools/bench/testdata/onegpu.c

# run_with DRIVER runs the program, and hides any toolkit that the machine has.
run_with() {
	env -i PURECUDA_LIB_CUDA="$1" PURECUDA_LIB_NVRTC=none PURECUDA_LIB_NVJITLINK=none PURECUDA_LIB_NVVM=none ./user
}
expect 0 "sorted on Stand-in GPU 0" run_with "$work/libcuda.so" # which runs no kernels
expect 1 "library cuda is switched off" run_with none
echo "ok   import"
