package layering

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testing/testenv"
)

// publicPackages reads the documentation of every package that users import.
func publicPackages(t *testing.T) (packages []*doc.Package) {
	t.Helper()
	root := testenv.Root(t)
	for _, dirs := range layers {
		dirs = slices.Clone(dirs)
		for _, parent := range []string{"compute", "cudax"} {
			if i := slices.Index(dirs, parent); i >= 0 {
				children, err := fs.Glob(os.DirFS(root), parent+"/*")
				require.NoError(t, err)
				dirs = slices.Insert(dirs, i, children...)
			}
		}
		for _, dir := range dirs {
			if within(dir, "cmd", "examples", "tools", "test") || slices.Contains(strings.Split(dir, "/"), "internal") {
				continue
			}
			paths, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
			require.NoError(t, err)
			if paths == nil { // a file, or a folder that only holds packages
				continue
			}
			set, files := token.NewFileSet(), make([]*ast.File, len(paths))
			for i, path := range paths {
				files[i], err = parser.ParseFile(set, path, nil, parser.ParseComments)
				require.NoError(t, err)
			}
			p, err := doc.NewFromFiles(set, files, module+dir)
			require.NoError(t, err)
			packages = append(packages, p)
		}
	}
	return packages
}

// declared adds p's functions, types, methods and fields to names, as in "core.Device.Name".
func declared(p *doc.Package, names map[string]bool) (examples int) {
	addFuncs := func(prefix string, funcs []*doc.Func) {
		for _, f := range funcs {
			names[prefix+"."+f.Name] = true
			examples += len(f.Examples)
		}
	}
	addFuncs(p.Name, p.Funcs)
	for _, typ := range p.Types {
		name := p.Name + "." + typ.Name
		names[name] = true
		examples += len(typ.Examples)
		addFuncs(p.Name, typ.Funcs)
		addFuncs(name, typ.Methods)
		var members []*ast.Field
		switch shape := typ.Decl.Specs[0].(*ast.TypeSpec).Type.(type) {
		case *ast.StructType:
			members = shape.Fields.List
		case *ast.InterfaceType:
			members = shape.Methods.List
		}
		for _, member := range members {
			for _, each := range member.Names {
				names[name+"."+each.Name] = true
			}
		}
	}
	return examples + len(p.Examples)
}

func TestPublicPackagesHaveAnOverviewAndExamples(t *testing.T) {
	testenv.Long(t)
	for _, p := range publicPackages(t) {
		assert.True(t, strings.HasPrefix(p.Doc, "Package "+p.Name+" "), "%s has no overview", p.ImportPath)
		assert.Positive(t, declared(p, map[string]bool{}), "%s has no example", p.ImportPath)
	}
}

var (
	codeSpan      = regexp.MustCompile("`([^`]+)`")
	qualifiedName = regexp.MustCompile(`^[a-z]+\.[A-Z]`)
)

func TestNamesInTheCUDACoreTableExist(t *testing.T) {
	testenv.Long(t)
	names := map[string]bool{}
	for _, p := range publicPackages(t) {
		declared(p, names)
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "cuda-core.md"))
	require.NoError(t, err)
	checked := 0
	for i, line := range strings.Split(string(page), "\n") {
		cells, prefix := strings.Split(line, "|"), ""
		for column, cell := range cells {
			allGo := len(cells) == 5 && column == 2 // the middle one of three
			for _, span := range codeSpan.FindAllStringSubmatch(cell, -1) {
				name := span[1]
				if strings.HasPrefix(name, ".") {
					name = prefix + name
				} else if !allGo && !qualifiedName.MatchString(name) {
					continue
				}
				assert.True(t, names[name], "line %d names %s, which does not exist", i+1, name)
				prefix = name[:max(strings.LastIndex(name, "."), 0)]
				checked++
			}
		}
	}
	assert.Greater(t, checked, 300, "the table was not recognised")
}
