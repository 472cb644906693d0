package nccl

import "testing"

func TestLayoutsMatchC(t *testing.T) { generated.CheckLayouts(t) }

func TestEveryCallReachesC(t *testing.T) { generated.CheckCalls(t, "NCCL") }

func TestEveryCallReportsAnAbsentLibrary(t *testing.T) { generated.CheckAbsent(t, "NCCL") }
