package curand

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "CURAND") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "CURAND") }

func TestGPUInstalledLibraryHasEverySymbol(t *testing.T) {
	generated.CheckInstalled(t, "")
}
