package graph

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/cuda"
)

// attributes is the part of a launch configuration that the driver keeps apart
// from a kernel node's parameters.
type attributes struct {
	cluster     core.Dim3 // zero for none
	priority    int
	cooperative bool
}

// attributesOf returns the attributes in a configuration that has been validated.
func attributesOf(config core.LaunchConfig) attributes {
	return attributes{config.Cluster, config.Priority, config.Cooperative}
}

func (v *nodeState) attributes() (a attributes, err error) {
	var priority, cooperative, cluster cuda.LaunchAttributeValue
	err = errors.Join(
		cuda.GraphKernelNodeGetAttribute(v.handle, cuda.LaunchAttributePriority, &priority),
		cuda.GraphKernelNodeGetAttribute(v.handle, cuda.LaunchAttributeCooperative, &cooperative))
	if err == nil && v.context().Device().ComputeCapability().AtLeast(9, 0) {
		err = cuda.GraphKernelNodeGetAttribute(v.handle, cuda.LaunchAttributeClusterDimension, &cluster)
	}
	if dim := cluster.ClusterDim(); dim.X != 0 {
		a.cluster = core.Dim3{X: int(dim.X), Y: int(dim.Y), Z: int(dim.Z)}
	}
	a.priority, a.cooperative = int(*priority.Priority()), *cooperative.Cooperative() != 0
	return a, err
}

// setAttributes changes those that differ.
func (v *nodeState) setAttributes(had, want attributes) error {
	if had == want {
		return nil
	}
	set := func(differs bool, what string, id cuda.LaunchAttributeID, value *cuda.LaunchAttributeValue) error {
		if !differs {
			return nil
		}
		if err := cuda.GraphKernelNodeSetAttribute(v.handle, id, value); err != nil {
			return fmt.Errorf("set its %s: %w", what, err)
		}
		return nil
	}
	var priority, cooperative, cluster cuda.LaunchAttributeValue
	*priority.Priority() = int32(want.priority)
	if want.cooperative {
		*cooperative.Cooperative() = 1
	}
	dim := cluster.ClusterDim()
	dim.X, dim.Y, dim.Z = uint32(want.cluster.X), uint32(want.cluster.Y), uint32(want.cluster.Z)
	return errors.Join(
		set(had.cluster != want.cluster, "cluster", cuda.LaunchAttributeClusterDimension, &cluster),
		set(had.cooperative != want.cooperative, "cooperation", cuda.LaunchAttributeCooperative, &cooperative),
		set(had.priority != want.priority, "priority", cuda.LaunchAttributePriority, &priority))
}

// setKernelParams first takes away the attributes that s does not share, since the
// driver may judge the new grid by them.
func (v *nodeState) setKernelParams(s *nodeSpec) (attributes, error) {
	had, err := v.attributes()
	if err != nil {
		return had, err
	}
	want, between := attributesOf(s.config), had
	if had.cluster != want.cluster {
		between.cluster = core.Dim3{}
	}
	between.cooperative = had.cooperative && want.cooperative
	if err = v.setAttributes(had, between); err == nil {
		err = cuda.GraphNodeSetParams(v.handle, &s.params)
	}
	if err != nil {
		return had, errors.Join(err, v.setAttributes(between, had))
	}
	if had != want {
		v.graph.tree.revision++
		v.attributesChangedAt = v.graph.tree.revision
	}
	return between, nil
}

var errAttributes = errors.New("an executable's node keeps its cluster, cooperation and priority; change the graph, and use Update or Instantiate")

// checkSameAttributes refuses work that needs other attributes than the node has in an
// executable, which took them from the graph at revision since.
func (v *nodeState) checkSameAttributes(s *nodeSpec, since uint64) error {
	had, err := v.attributes()
	want := attributesOf(s.config)
	if want.priority == 0 {
		want.priority = had.priority // as in a launch, zero leaves the choice to others
	}
	if err == nil && (had != want || v.attributesChangedAt > since) {
		return errAttributes
	}
	return err
}
