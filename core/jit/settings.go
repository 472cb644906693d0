package jit

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A setting is an option that the user has set.
type setting struct {
	field string // as in Options or LinkOptions
	flag  string // empty if it acts some other way
}

// settings collects the options that are set, in the order of their flags.
type settings struct {
	list []setting
	errs []error
}

// when adds field if it is set.
func (s *settings) when(set bool, field, flag string) {
	if set {
		s.list = append(s.list, setting{field, flag})
	}
}

// choice adds one of two flags for a Switch that is not left at Default.
func (s *settings) choice(v Switch, field, on, off string) {
	s.when(v == On, field, on)
	s.when(v == Off, field, off)
	if v > Off {
		s.errs = append(s.errs, fmt.Errorf("%s is %d, and must be Default, On or Off", field, v))
	}
}

func (s *settings) boolean(v Switch, field, prefix string) {
	if v != Default {
		s.choice(v, field, prefix+"true", prefix+"false")
	}
}

// floats adds the four floating-point switches as NVVM spells them. nvJitLink
// passes them on to it, so it too takes only digits.
func (s *settings) floats(flushToZero, preciseSqrt, preciseDiv, fma Switch) {
	s.choice(flushToZero, "FlushToZero", "-ftz=1", "-ftz=0")
	s.choice(preciseSqrt, "PreciseSqrt", "-prec-sqrt=1", "-prec-sqrt=0")
	s.choice(preciseDiv, "PreciseDiv", "-prec-div=1", "-prec-div=0")
	s.choice(fma, "FMA", "-fma=1", "-fma=0")
}

func (s *settings) text(value, field, prefix string) {
	if value != "" {
		s.each([]string{value}, field, prefix)
	}
}

func (s *settings) each(values []string, field, prefix string) {
	for _, value := range values {
		s.line(value, field)
		s.when(true, field, prefix+value)
	}
}

// line checks a value that the compiler puts on a line of its own input, where
// a line break would end it and start something else.
func (s *settings) line(value, field string) {
	if value == "" {
		s.errs = append(s.errs, fmt.Errorf("%s has an empty entry", field))
	} else if strings.ContainsAny(value, "\x00\r\n") {
		s.errs = append(s.errs, fmt.Errorf("%s has %q, with a line break or NUL in it", field, value))
	}
}

// assembler adds flags for ptxas, which runs inside this process and ends it
// after printing its help or its version.
func (s *settings) assembler(flags []string, prefix string) {
	const field = "PTXASOptions"
	s.each(flags, field, prefix)
	for _, word := range strings.FieldsFunc(strings.Join(flags, " "), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if slices.Contains([]string{"-h", "--help", "-V", "--version"}, word) {
			s.errs = append(s.errs, fmt.Errorf("%s has %s, which would end the process", field, word))
		}
	}
}

func (s *settings) numbers(values []int, field, prefix string) {
	for _, n := range values {
		s.when(true, field, prefix+strconv.Itoa(n))
	}
}

func (s *settings) count(n int, field, prefix string) {
	if n < 0 {
		s.errs = append(s.errs, fmt.Errorf("%s is %d, and must not be negative", field, n))
	} else if n > 0 {
		s.numbers([]int{n}, field, prefix)
	}
}

func (s *settings) threads(n int, field, prefix string) {
	if n == AllCores {
		s.when(true, field, prefix+"0")
	} else {
		s.count(n, field, prefix)
	}
}

func (s *settings) err() error { return errors.Join(s.errs...) }

func (s *settings) flags() []string {
	flags := make([]string, 0, len(s.list))
	for _, item := range s.list {
		if item.flag != "" {
			flags = append(flags, item.flag)
		}
	}
	return flags
}

// setAmong lists those of fields that are set, and outside the other fields that are.
func (s *settings) setAmong(fields ...string) string   { return s.fields(fields, true) }
func (s *settings) setOutside(fields ...string) string { return s.fields(fields, false) }

func (s *settings) fields(fields []string, listed bool) string {
	var found []string
	for _, item := range s.list {
		if slices.Contains(fields, item.field) == listed {
			found = append(found, item.field)
		}
	}
	return strings.Join(slices.Compact(found), ", ")
}
