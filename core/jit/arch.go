package jit

import (
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

// resolveTarget checks an architecture and an output format, and fills in the
// defaults.
func resolveTarget(name string, target core.Format) (gpuarch.Arch, core.Format, error) {
	if target != 0 && target != core.Cubin && target != core.PTX && target != core.LTOIR {
		return gpuarch.Arch{}, 0, fmt.Errorf("the target is %v, and must be cubin, ptx or ltoir", target)
	}
	if name == "" {
		dev, err := core.GetDevice(0)
		if err != nil {
			return gpuarch.Arch{}, 0, fmt.Errorf("no architecture (such as sm_90) was given, and there is no GPU to take it from: %w", err)
		}
		name = dev.Arch()
	}
	a, err := gpuarch.Parse(name)
	switch {
	case err != nil:
	case target == 0 && a.PTX:
		target = core.PTX
	case target == 0:
		target = core.Cubin
	case target == core.Cubin && a.PTX:
		err = fmt.Errorf("%v is a virtual architecture, with no machine code; a cubin needs %v", a, a.AsPTX(false))
	}
	return a, target, err
}
