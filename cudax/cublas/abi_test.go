package cublas

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "CUBLAS") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "CUBLAS") }

func TestGPUInstalledLibraryHasEverySymbol(t *testing.T) {
	generated.CheckInstalled(t, "Emulation")
}
