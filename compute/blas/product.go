package blas

import (
	"errors"
	"unsafe"

	"github.com/purecuda/purecuda/cuda"
	"github.com/purecuda/purecuda/cudax"
	"github.com/purecuda/purecuda/cudax/cublas"
	"github.com/purecuda/purecuda/cudax/cublaslt"
)

// arithmetic is the types of a product's elements, of its sums and of its factors.
type arithmetic struct {
	out, in cudax.DataType
	compute cublas.ComputeType
	scale   cudax.DataType
}

// arithmeticOf also reports whether cuBLASLt has such a product.
func arithmeticOf(out, in cudax.DataType, tf32 bool) (a arithmetic, ok bool) {
	a = arithmetic{out: out, in: in, compute: cublas.Compute32F, scale: cudax.R32F}
	switch in {
	case cudax.R16F, cudax.R16BF:
		return a, out == in || out == cudax.R32F
	case cudax.R8FE4M3:
		return a, a.narrowOutput() || out == cudax.R32F
	case cudax.R8I:
		if out == cudax.R32I {
			a.compute, a.scale = cublas.Compute32I, out
		}
		return a, out == cudax.R32I || out == cudax.R32F
	case cudax.R64F, cudax.C64F:
		a.compute = cublas.Compute64F
	default:
		if tf32 {
			a.compute = cublas.Compute32FFastTF32
		}
	}
	a.scale = in
	return a, out == in
}

func (a arithmetic) narrowOutput() bool { return a.out == cudax.R16F || a.out == cudax.R16BF }

// A shape is all that the choice of an algorithm depends on.
type shape struct {
	arithmetic
	epilogue   cublaslt.Epilogue
	count      int32
	matrices   [3]storage
	alignments [4]uint32
}

// storage is a matrix as cuBLASLt sees it: lines columns of width elements.
type storage struct {
	lines, width, stride, step int
	operation                  cublas.Operation
}

// A product is cuBLASLt's description of a shape, and the algorithm that it suggests.
type product struct {
	description cublaslt.MatmulDesc
	layouts     [3]cublaslt.MatrixLayout
	bias        cuda.DevicePtr // the one in description
	algorithm   cublaslt.MatmulHeuristicResult
}

// maxProducts bounds the shapes that a handle remembers.
const maxProducts = 512

// product returns the product for s, set to add the given bias.
func (h *handle) product(s *shape, bias cuda.DevicePtr) (*product, error) {
	if p := h.products[*s]; p != nil {
		return p, p.setBias(bias)
	}
	if h.lt == 0 {
		if err := cublaslt.Create(&h.lt); err != nil {
			h.lt = 0
			return nil, err
		}
	}
	for old, p := range h.products {
		if len(h.products) < maxProducts {
			break
		}
		delete(h.products, old)
		if err := p.destroy(); err != nil {
			return nil, err
		}
	}
	p := new(product)
	if err := p.describe(s, bias); err != nil {
		return nil, errors.Join(err, p.destroy())
	}
	best, err := p.candidates(h, s, 1)
	if err != nil {
		return nil, errors.Join(err, p.destroy())
	}
	p.algorithm, h.products[*s] = best[0], p
	return p, nil
}

// set gives a descriptor's attribute a value, through the setter for its kind.
func set[D, A, V any](setter func(D, A, unsafe.Pointer, uint64) error, descriptor D, attribute A, value V) error {
	return setter(descriptor, attribute, unsafe.Pointer(&value), uint64(unsafe.Sizeof(value)))
}

func (p *product) describe(s *shape, bias cuda.DevicePtr) error {
	if err := cublaslt.MatmulDescCreate(&p.description, s.compute, s.scale); err != nil {
		return err
	}
	err := errors.Join(
		set(cublaslt.MatmulDescSetAttribute, p.description, cublaslt.MatmulDescTransa, s.matrices[atA].operation),
		set(cublaslt.MatmulDescSetAttribute, p.description, cublaslt.MatmulDescTransb, s.matrices[atB].operation),
		set(cublaslt.MatmulDescSetAttribute, p.description, cublaslt.MatmulDescEpilogue, s.epilogue),
		p.setBias(bias))
	for i, m := range s.matrices {
		element := s.in
		if i == atC {
			element = s.out
		}
		if err := cublaslt.MatrixLayoutCreate(&p.layouts[i], element, uint64(m.width), uint64(m.lines), int64(m.stride)); err != nil {
			return err
		}
		err = errors.Join(err,
			set(cublaslt.MatrixLayoutSetAttribute, p.layouts[i], cublaslt.MatrixLayoutBatchCount, s.count),
			set(cublaslt.MatrixLayoutSetAttribute, p.layouts[i], cublaslt.MatrixLayoutStridedBatchOffset, int64(m.step)))
	}
	return err
}

func (p *product) setBias(bias cuda.DevicePtr) error {
	if bias == p.bias {
		return nil
	}
	p.bias = bias
	err := cublaslt.MatmulDescSetAttribute(p.description, cublaslt.MatmulDescBiasPointer, unsafe.Pointer(&p.bias), uint64(unsafe.Sizeof(bias)))
	if err != nil {
		p.bias = 0
	}
	return err
}

// candidates returns from 1 to n algorithms for s, with the likeliest to be fast first.
func (p *product) candidates(h *handle, s *shape, n int32) (list []cublaslt.MatmulHeuristicResult, err error) {
	var preference cublaslt.MatmulPreference
	if err := cublaslt.MatmulPreferenceCreate(&preference); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cublaslt.MatmulPreferenceDestroy(preference)) }()
	schemes := cublaslt.ReductionSchemeMask
	if s.narrowOutput() { // the other schemes round partial sums to c's type
		schemes = cublaslt.ReductionSchemeComputeType
	}
	setter := cublaslt.MatmulPreferenceSetAttribute
	if err := errors.Join(
		set(setter, preference, cublaslt.MatmulPrefMaxWorkspaceBytes, uint64(matrixWorkspace)),
		set(setter, preference, cublaslt.MatmulPrefReductionSchemeMask, schemes),
		set(setter, preference, cublaslt.MatmulPrefMinAlignmentABytes, s.alignments[atA]),
		set(setter, preference, cublaslt.MatmulPrefMinAlignmentBBytes, s.alignments[atB]),
		set(setter, preference, cublaslt.MatmulPrefMinAlignmentCBytes, s.alignments[atC]),
		set(setter, preference, cublaslt.MatmulPrefMinAlignmentDBytes, s.alignments[atC]),
	); err != nil {
		return nil, err
	}
	list = make([]cublaslt.MatmulHeuristicResult, n)
	err = cublaslt.MatmulAlgoGetHeuristic(h.lt, p.description, p.layouts[atA], p.layouts[atB], p.layouts[atC], p.layouts[atC], preference, n, &list[0], &n)
	switch {
	case err == nil && n > 0:
		return list[:n], nil
	case err != nil && !errors.Is(err, cublas.ErrNotSupported):
		return nil, err
	case s.in == cudax.R8I || s.in == cudax.R8FE4M3:
		return nil, unsupported("cuBLASLt has no kernel for this product of %v into %v with %v on this GPU; "+
			"it wants a row-major a and c and a column-major b, with addresses, strides and the columns of a and c in multiples of 16", s.in, s.out, s.epilogue)
	}
	return nil, unsupported("cuBLASLt has no kernel for this product of %v into %v with %v on this GPU", s.in, s.out, s.epilogue)
}

func (p *product) destroy() (err error) {
	for _, layout := range p.layouts {
		if layout != 0 {
			err = errors.Join(err, cublaslt.MatrixLayoutDestroy(layout))
		}
	}
	if p.description != 0 {
		err = errors.Join(err, cublaslt.MatmulDescDestroy(p.description))
	}
	return err
}
