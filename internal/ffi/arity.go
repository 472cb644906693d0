package ffi

// There is one method for each number of arguments because a variadic function
// marked uintptrescapes allocates its argument list.

// Call0 calls a function of no arguments and returns its status as an error.
func (p *Proc) Call0() error { return p.call() }

// Call1 is [Proc.Call0] with 1 integer or pointer argument.
//
//go:uintptrescapes
func (p *Proc) Call1(a1 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, 0, 0, 0, 0, 0))
	}
	return p.call(a1)
}

// Call2 is [Proc.Call0] with 2 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call2(a1, a2 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, a2, 0, 0, 0, 0))
	}
	return p.call(a1, a2)
}

// Call3 is [Proc.Call0] with 3 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call3(a1, a2, a3 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, a2, a3, 0, 0, 0))
	}
	return p.call(a1, a2, a3)
}

// Call4 is [Proc.Call0] with 4 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call4(a1, a2, a3, a4 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, a2, a3, a4, 0, 0))
	}
	return p.call(a1, a2, a3, a4)
}

// Call5 is [Proc.Call0] with 5 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call5(a1, a2, a3, a4, a5 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, a2, a3, a4, a5, 0))
	}
	return p.call(a1, a2, a3, a4, a5)
}

// Call6 is [Proc.Call0] with 6 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call6(a1, a2, a3, a4, a5, a6 uintptr) error {
	if fn := p.addr.Load(); fn != 0 {
		return p.Check(callShort(fn, a1, a2, a3, a4, a5, a6))
	}
	return p.call(a1, a2, a3, a4, a5, a6)
}

// Call7 is [Proc.Call0] with 7 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call7(a1, a2, a3, a4, a5, a6, a7 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7)
}

// Call8 is [Proc.Call0] with 8 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call8(a1, a2, a3, a4, a5, a6, a7, a8 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8)
}

// Call9 is [Proc.Call0] with 9 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call9(a1, a2, a3, a4, a5, a6, a7, a8, a9 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9)
}

// Call10 is [Proc.Call0] with 10 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call10(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10)
}

// Call11 is [Proc.Call0] with 11 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call11(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11)
}

// Call12 is [Proc.Call0] with 12 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call12(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12)
}

// Call13 is [Proc.Call0] with 13 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call13(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13)
}

// Call14 is [Proc.Call0] with 14 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call14(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14)
}

// Call15 is [Proc.Call0] with 15 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call15(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15)
}

// Call16 is [Proc.Call0] with 16 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call16(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16)
}

// Call17 is [Proc.Call0] with 17 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call17(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17)
}

// Call18 is [Proc.Call0] with 18 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call18(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18)
}

// Call19 is [Proc.Call0] with 19 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call19(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19)
}

// Call20 is [Proc.Call0] with 20 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call20(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20)
}

// Call21 is [Proc.Call0] with 21 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call21(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21)
}

// Call22 is [Proc.Call0] with 22 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call22(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22)
}

// Call23 is [Proc.Call0] with 23 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call23(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23)
}

// Call24 is [Proc.Call0] with 24 integer or pointer arguments.
//
//go:uintptrescapes
func (p *Proc) Call24(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23, a24 uintptr) error {
	return p.call(a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23, a24)
}
