package apitest

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestArguments(t *testing.T) {
	CheckArgument(t, "clone", newSound, func(s *sound) error {
		clone, err := s.Clone(t.Context())
		return errors.Join(err, clone.Close())
	})
	assert.Zero(t, opened.Load())

	for want, use := range map[string]func(*sound) error{
		"use with a closed *apitest.sound gave no error": func(*sound) error { return nil },
		"use with an open *apitest.sound failed: no":     func(*sound) error { return errors.New("no") },
		"use with a nil *apitest.sound panicked":         func(s *sound) error { return s.handle.Close() },
	} {
		assert.Contains(t, strings.Join(checkArgument("use", newSound, use), "\n"), want)
	}
}
