package jit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/internal/code/objfile"
)

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// cleanSource checks a source and returns it as the compilers want it. Its
// errors, like cleanText's, read on from a subject such as "the source".
func cleanSource(source string, language Language) (string, error) {
	if len(source) > MaxSourceSize {
		return "", fmt.Errorf("has more than the limit of %d MiB", MaxSourceSize>>20)
	}
	if language == LanguageNVVM && objfile.IsBitcode(source) {
		if err := objfile.CheckBitcode([]byte(source)); err != nil {
			return "", fmt.Errorf("is bitcode that is cut short or malformed: %w", err)
		}
		return source, nil
	}
	text, err := cleanText(source)
	if err == nil && strings.TrimSpace(text) == "" {
		err = errors.New("is empty")
	}
	return text, err
}

// cleanText drops a byte order mark and a C terminator, and ends lines with LF.
func cleanText(text string) (string, error) {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return "", errors.New("is UTF-16 or UTF-32 text; save it as UTF-8")
	}
	text = strings.TrimRight(strings.TrimPrefix(text, byteOrderMark), "\x00")
	if strings.Contains(text, "\r") {
		text = lineEnds.Replace(text)
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", fmt.Errorf("has a NUL byte on line %d, so it is not UTF-8 text", 1+strings.Count(before, "\n"))
	}
	return text, nil
}
