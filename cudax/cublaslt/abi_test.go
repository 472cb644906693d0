package cublaslt

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "CUBLASLT") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "CUBLASLT") }

func TestGPUInstalledLibraryHasEverySymbol(t *testing.T) {
	generated.CheckInstalled(t, "Emulation|Grouped|DisableCpuInstructions")
}
