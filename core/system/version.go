package system

import (
	"errors"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/loader"
	"github.com/purecuda/purecuda/nvml"
)

// CUDAVersion returns the newest CUDA release that the user-mode driver
// supports. Either of the CUDA driver library and NVML is enough, and CUDA is not
// initialized.
func CUDAVersion() (loader.Version, error) {
	if version, err := core.CUDAVersion(); !errors.Is(err, loader.ErrNotFound) {
		return version, err
	}
	if err := start(); err != nil {
		return loader.Version{}, err
	}
	var n int32
	if err := nvml.SystemGetCUDADriverVersion(&n); err != nil {
		return loader.Version{}, err
	}
	return loader.Version{Major: int(n / 1000), Minor: int(n % 1000 / 10)}, nil
}

// DriverVersion returns the version of the kernel-mode driver, such as 580.65.06.
// On Windows and WSL it has two parts.
func DriverVersion() (loader.Version, error) {
	text, err := versionText(nvml.SystemGetDriverVersion)
	return loader.ParseVersion(text), err
}

// NVMLVersion returns the NVML library's name for its release, such as
// "13.580.65.06": a CUDA major version and then a driver's.
func NVMLVersion() (string, error) { return versionText(nvml.SystemGetNVMLVersion) }

func versionText(query func(*byte, uint32) error) (string, error) {
	if err := start(); err != nil {
		return "", err
	}
	var buffer [nvml.SystemDriverVersionBufferSize]byte
	if err := query(&buffer[0], uint32(len(buffer))); err != nil {
		return "", err
	}
	return ffi.BufferString(buffer[:]), nil
}

// DriverBranch returns the name of the branch that the driver was built from. It
// needs CUDA 12.6.
func DriverBranch() (string, error) {
	if err := start(); err != nil {
		return "", err
	}
	var info nvml.SystemDriverBranchInfo
	if err := nvml.SystemGetDriverBranch(&info, uint32(len(info.Branch))); err != nil {
		return "", err
	}
	return ffi.BufferString(info.Branch[:]), nil
}
