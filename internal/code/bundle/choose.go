package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/code/gpuarch"
)

// needs returns the oldest driver that loads the image.
func (im Image) needs() Release {
	if im.Arch.PTX {
		return im.Compiler
	}
	return Release{Major: im.Compiler.Major}
}

// Choose returns the images that a GPU and its driver can run, the best first.
// If there are none, the error says what there is and what is needed.
func Choose(images []Image, sm int, driver Release) ([]Image, error) {
	var fit []Image
	var have []string
	for _, im := range images {
		have = append(have, im.Arch.String())
		if im.Arch.RunsOn(sm) {
			fit = append(fit, im)
		}
	}
	gpu := gpuarch.Arch{SM: sm}
	if len(fit) == 0 {
		return nil, fmt.Errorf("there is code for %s, and this GPU needs %v; generate again with --arch %[2]v", strings.Join(have, ", "), gpu)
	}
	slices.SortStableFunc(fit, func(a, b Image) int { return b.Arch.Compare(a.Arch) })
	best := fit[0]
	fit = slices.DeleteFunc(fit, func(im Image) bool {
		needs := im.needs()
		return cmp.Or(cmp.Compare(driver.Major, needs.Major), cmp.Compare(driver.Minor, needs.Minor)) < 0
	})
	if len(fit) == 0 {
		return nil, fmt.Errorf("there is code for %s, of which %v suits this GPU but needs a CUDA %v driver, and this is %v; "+
			"update the driver, or generate again with --arch %v and NVRTC %d", strings.Join(have, ", "), best.Arch, best.needs(), driver, gpu, driver.Major)
	}
	return fit, nil
}
