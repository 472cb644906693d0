#!/bin/sh
# Runs the tests of the loader and of the foreign call, and "purecuda doctor", on
# other targets: windows/amd64 under Wine, and linux/arm64 under qemu-user.
#
#   scripts/cross-test.sh [windows] [arm64]
#
# On Debian it needs: wine wine64 gcc-mingw-w64-x86-64 qemu-user
# gcc-aarch64-linux-gnu libc6-dev-arm64-cross.
#
# A test cannot run the C compiler there, so each testdata/NAME.c of a package is
# built beforehand, as NAME.dll or NAME.so in the folder PURECUDA_TEST_LIBS.
set -eu

cd "$(dirname "$0")/.."
root=$PWD
build=$root/.build/cross
export CGO_ENABLED=0 GOFLAGS="-trimpath ${GOFLAGS-}" # as the release is built, to share its build cache

need() {
	for tool in "$@"; do
		command -v "$tool" >/dev/null || {
			echo "cross-test.sh: $tool is not on PATH; the top of this script lists the packages" >&2
			exit 1
		}
	done
}

# Each target has four steps. Building and running work on $package, in the folder $out.

prepare_windows() {
	cc="x86_64-w64-mingw32-gcc -static" suffix=dll
	need x86_64-w64-mingw32-gcc wine wineserver
	export WINEPREFIX="$build/wine" WINEARCH=win64 WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe="
	system=$WINEPREFIX/drive_c/windows/system32
	[ -f "$system/kernel32.dll" ] || wine wineboot --init >"$build/wineboot.log" 2>&1 || {
		cat "$build/wineboot.log" >&2
		exit 1
	}
	# Go's runtime needs ProcessPrng, which Wine 8 lacks.
	[ -f "$system/bcryptprimitives.dll" ] || $cc -shared -o "$system/bcryptprimitives.dll" -x c - -ladvapi32 <<-'END'
		#include <windows.h>
		#include <ntsecapi.h>
		BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, size); }
	END
}

build_windows() {
	# Wine 8 also lacks the call that os.RemoveAll, and so t.TempDir, deletes with.
	# This file selects the way that Go deletes on older versions of Windows.
	cat >"$out/wine_test.go" <<-END
		package $(go list -f '{{.Name}}' "./$package")
		import _ "unsafe"
		//go:linkname deleteTheOldWay internal/syscall/windows.TestDeleteatFallback
		var deleteTheOldWay bool
		func init() { deleteTheOldWay = true }
	END
	printf '{"Replace": {"%s": "%s"}}\n' "$root/$package/wine_test.go" "$out/wine_test.go" >"$out/overlay.json"
	GOOS=windows GOARCH=amd64 go test -c -vet=off -overlay "$out/overlay.json" -ldflags=-checklinkname=0 -o "$out/test.exe" "./$package"
}

run_windows() {
	PURECUDA_TEST_LIBS="Z:$out/libs" wine "$out/test.exe" -test.v -test.timeout=10m
}

doctor_windows() {
	GOOS=windows GOARCH=amd64 go build -o "$build/purecuda.exe" ./cmd/purecuda && wine "$build/purecuda.exe" doctor
}

prepare_arm64() {
	cc=aarch64-linux-gnu-gcc suffix=so
	need "$cc" qemu-aarch64
	export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
}

build_arm64() {
	GOOS=linux GOARCH=arm64 go test -c -vet=off -o "$out/test" "./$package"
}

# An emulated test cannot start a copy of itself, so every test gets a process
# of its own, and is told that it is the child that testenv.Isolate would start.
run_arm64() {
	tests=$(qemu-aarch64 "$out/test" -test.list='^(Test|Fuzz|Example)') || return
	failed=0
	for test in $tests; do
		PURECUDA_TEST_LIBS="$out/libs" PURECUDA_TEST_CHILD=$test \
			qemu-aarch64 "$out/test" -test.v -test.timeout=10m -test.run="^$test\$" || failed=1
	done
	return $failed
}

doctor_arm64() {
	GOOS=linux GOARCH=arm64 go build -o "$build/purecuda" ./cmd/purecuda && qemu-aarch64 "$build/purecuda" doctor
}

[ $# -gt 0 ] || set -- windows arm64
packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./loader/... ./internal/ffi/...)
module=$(go list -m)
mkdir -p "$build"
status=0
for target in "$@"; do
	case $target in
	windows | arm64) "prepare_$target" ;;
	*)
		echo "cross-test.sh: unknown target '$target'; the targets are windows and arm64" >&2
		exit 2
		;;
	esac
	for path in $packages; do
		package=${path#"$module"/}
		out=$build/$target/$(echo "$package" | tr / -)
		rm -rf "$out"
		mkdir -p "$out/libs"
		for source in "$package"/testdata/*.c; do
			[ ! -f "$source" ] || $cc -shared -fPIC -O1 -pthread -o "$out/libs/$(basename "$source" .c).$suffix" "$source"
		done
		"build_$target"
		if (cd "$package" && "run_$target") </dev/null >"$out/log" 2>&1 && grep -q '^--- PASS' "$out/log"; then
			echo "ok   $target $package: $(grep -c '^--- PASS' "$out/log") passed, $(grep -c '^--- SKIP' "$out/log") skipped"
		else
			cat "$out/log"
			echo "FAIL $target $package"
			status=1
		fi
	done
	# The machine's own CUDA, if any, is for another target.
	(unset PURECUDA_TOOLKIT && "doctor_$target") </dev/null >"$build/doctor.log" 2>&1 || true
	if grep -q 'these checks failed: library cuda' "$build/doctor.log"; then
		echo "ok   $target doctor"
	else
		cat "$build/doctor.log"
		echo "FAIL $target doctor"
		status=1
	fi
	[ "$target" != windows ] || wineserver --wait
done
exit $status
