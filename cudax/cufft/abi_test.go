package cufft

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "CUFFT") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "CUFFT") }

func TestGPUInstalledLibraryHasEverySymbol(t *testing.T) {
	generated.CheckInstalled(t, "")
}
