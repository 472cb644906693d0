package cupti

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "CUPTI") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "CUPTI") }

func TestGPUInstalledLibraryHasEverySymbol(t *testing.T) {
	generated.CheckInstalled(t, "_v2$|GetEnabled|GetStructSize|IsTracing|DeviceTimestamps")
}
