package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// version is a CUDA version as CUDA_VERSION writes it: 12040 is 12.4.
type version int

func (v version) major() int { return int(v) / 1000 }

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major(), v%1000/10) }

// toolkit is the headers of one CUDA release.
type toolkit struct {
	root     string
	includes []string
	version  version
}

var cudaVersion = regexp.MustCompile(`#define\s+CUDA_VERSION\s+(\d+)`)

// openToolkits opens lists of conda prefixes or toolkit roots. It keeps the first, and
// of the rest only those that are older, newest first.
func openToolkits(roots []string) ([]*toolkit, error) {
	var toolkits []*toolkit
	for _, root := range roots {
		tk, err := openToolkit(root)
		if err != nil {
			return nil, err
		}
		if len(toolkits) == 0 || tk.version < toolkits[0].version {
			toolkits = append(toolkits, tk)
		}
	}
	slices.SortStableFunc(toolkits, func(a, b *toolkit) int { return int(b.version - a.version) })
	return toolkits, nil
}

func openToolkit(root string) (*toolkit, error) {
	tk := &toolkit{root: root}
	for _, dir := range filepath.SplitList(root) {
		targets, _ := os.ReadDir(filepath.Join(dir, "targets")) // only some layouts have it
		for _, target := range targets {
			tk.includes = append(tk.includes, filepath.Join(dir, "targets", target.Name(), "include"))
		}
		for _, sub := range []string{"include", "nvvm/include", "extras/CUPTI/include"} {
			tk.includes = append(tk.includes, filepath.Join(dir, sub))
		}
	}
	text, err := tk.read("cuda.h")
	if err != nil {
		return nil, err
	}
	m := cudaVersion.FindStringSubmatch(text)
	if m == nil {
		return nil, fmt.Errorf("the cuda.h under %s does not define CUDA_VERSION", root)
	}
	n, err := strconv.Atoi(m[1])
	tk.version = version(n)
	return tk, err
}

func (tk *toolkit) find(header string) (string, error) {
	for _, dir := range tk.includes {
		path := filepath.Join(dir, header)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no %s under %s; give a toolkit root or a conda prefix that has the headers", header, tk.root)
}

func (tk *toolkit) read(header string) (string, error) {
	path, err := tk.find(header)
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	return string(text), err
}
