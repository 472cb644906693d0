#!/bin/sh
# Installs the named sets of NVIDIA's conda-forge packages under .toolkit/.
# A set that is already there with the same package list is left alone.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)/.toolkit

case $(uname -m) in
aarch64 | arm64) platform=linux-aarch64 ;;
*) platform=linux-64 ;;
esac

packages() {
	case $1 in
	12.9 | 13.2)
		echo "cuda-version=$1 cuda-nvrtc cuda-nvrtc-dev libnvjitlink libnvjitlink-dev" \
			"cuda-nvvm-impl cuda-nvvm-tools cuda-nvml-dev cuda-profiler-api dlpack" \
			"cuda-cudart-dev_$platform cuda-cudart-static_$platform cuda-crt-dev_$platform" \
			"cuda-cccl_$platform cuda-driver-dev_$platform"
		;;
	# Only the headers of the libraries under cudax/. NCCL's come with the library.
	headers-13.2) echo "--no-deps libcublas-dev=13.3.0.5 libcufft-dev=12.2.0.37 libcurand-dev=10.4.2.51 cuda-cupti-dev=13.2.23" ;;
	headers-12.9) echo "--no-deps libcublas-dev=12.9.2.10 libcufft-dev=11.4.1.4 libcurand-dev=10.3.10.19 cuda-cupti-dev=12.9.79" ;;
	nvtx) echo "--no-deps cuda-nvtx-dev=13.2.20" ;;
	nccl) echo "--no-deps nccl=2.29.3.1" ;;
	nvcc-13.2) echo "cuda-version=13.2 cuda-nvcc-impl cuda-nvcc-dev_$platform" ;;
	nvrtc-13.3) echo "cuda-nvrtc=13.3" ;;
	driver-13.2) echo "cuda-compat-impl=595.45.04" ;;
	lint) echo "golangci-lint=2.12.2" ;;
	*)
		echo "toolkit.sh: unknown set '$1'; the sets are 12.9, 13.2, headers-12.9, headers-13.2, nvtx, nccl, nvcc-13.2, nvrtc-13.3, driver-13.2 and lint" >&2
		exit 2
		;;
	esac
}

for set in "$@"; do
	want=$(packages "$set")
	[ "$(cat "$root/$set/.packages" 2>/dev/null)" = "$want" ] && continue
	conda=$(command -v micromamba || command -v mamba || command -v conda) || {
		echo "toolkit.sh: installing $set needs micromamba, mamba or conda on PATH." >&2
		echo "Install one (https://mamba.readthedocs.io has micromamba, a single file) and run this again." >&2
		exit 1
	}
	echo "installing $set into .toolkit/$set" >&2
	rm -rf "${root:?}/$set"
	# shellcheck disable=SC2086 # $want is a list of words
	"$conda" create --yes --quiet --prefix "$root/$set" --override-channels --channel conda-forge $want >&2
	echo "$want" >"$root/$set/.packages"
done
