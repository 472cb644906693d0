package loader

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"
)

// An installation is a tree whose parts were installed together.
type installation struct {
	root  string // with links resolved
	wheel int    // if root is a site-packages directory: which CUDA major's layout
}

// installationAt identifies the installation whose top, or whose wheel, is dir.
func (s *search) installationAt(dir string) installation {
	dir = s.resolve(dir)
	parent := filepath.Dir(dir)
	if site := filepath.Dir(parent); filepath.Base(parent) == "nvidia" && strings.HasSuffix(site, "-packages") {
		if filepath.Base(dir) == "cu13" {
			return installation{site, cuda13}
		}
		return installation{site, cuda12}
	}
	if library := filepath.Join(dir, "Library"); s.host.os == "windows" && s.isDir(library) {
		return installation{root: library} // conda
	}
	return installation{root: dir}
}

// installationOf identifies the installation that a library belongs to, by
// undoing the layout that leads to it.
func (s *search) installationOf(e *entry, file string) installation {
	dir := filepath.Dir(s.resolve(file))
	root := dir
	for _, layout := range e.directories(s.host) {
		if top, ok := strings.CutSuffix(dir, filepath.FromSlash("/"+layout)); ok && top != "" && len(top) < len(root) {
			root = top
		}
	}
	return s.installationAt(root)
}

// trees returns the directories of an installation under which a part's own layout begins.
func (in installation) trees(e *entry) []string {
	if in.wheel == 0 {
		return []string{in.root}
	}
	major := strconv.Itoa(in.wheel)
	var trees []string
	// Before CUDA 13 every package had a tree of its own, and some products still do.
	if strings.Contains(e.wheel, "#") || e.wheel != "" && in.wheel == cuda12 {
		trees = append(trees, filepath.Join(in.root, strings.ReplaceAll(e.wheel, "#", major)))
	}
	if in.wheel == cuda13 || e.origin == fromProduct {
		trees = append(trees, filepath.Join(in.root, "nvidia", "cu"+major))
	}
	return trees
}

// packageVersion returns the version of the package that installed a part.
func (s *search) packageVersion(in installation, e *entry) Version {
	version := s.packages(in)[packageKey(e.pkg)]
	if e.wheel == "nvidia/cuda_nvcc" && e.origin == fromCompiler {
		// Before CUDA 13, only conda packaged these apart from nvcc.
		version = cmp.Or(version, s.packages(in)["nvcc"])
	}
	if version.IsZero() && e.origin == fromCompiler && in.wheel == 0 {
		return s.release(in)
	}
	return version
}

// release returns the major and minor version of a toolkit.
func (s *search) release(in installation) Version {
	return memo(&s.releases, in, func() Version {
		v := cmp.Or(s.packages(in)["cudart"], s.packages(in)["nvrtc"])
		for _, dir := range lookup(KindHeader, CUDART).directories(s.host) {
			if v.IsZero() {
				v = runtimeHeaderVersion(filepath.Join(in.root, dir))
			}
		}
		if name := filepath.Base(in.root); v.IsZero() && (strings.HasPrefix(name, "cuda-") || filepath.Base(filepath.Dir(in.root)) == "CUDA") {
			v = versionInName(name)
		}
		return Version{Major: v.Major, Minor: v.Minor}
	})
}

// runtimeHeaderVersion reads CUDART_VERSION, which is 1000*major + 10*minor.
func runtimeHeaderVersion(dir string) Version {
	_, rest, _ := strings.Cut(readText(filepath.Join(dir, "cuda_runtime_api.h"), 16<<10), "#define CUDART_VERSION")
	line, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(strings.TrimSpace(line), 10, 31)
	if err != nil {
		return Version{}
	}
	return Version{Major: int(n / 1000), Minor: int(n % 1000 / 10)}
}

// packages returns the versions that an installation's own records give, by packageKey.
func (s *search) packages(in installation) map[string]Version {
	return memo(&s.manifests, in, func() map[string]Version {
		if in.wheel != 0 {
			return wheelPackages(s.list(in.root), in.wheel)
		}
		prefix := strings.TrimSuffix(in.root, string(filepath.Separator)+"Library")
		if records := s.list(filepath.Join(prefix, "conda-meta")); records != nil {
			return condaPackages(records)
		}
		return toolkitPackages(readText(filepath.Join(in.root, "version.json"), 1<<20))
	})
}

// wheelPackages reads names like "nvidia_cuda_nvrtc_cu12-12.9.86.dist-info".
// The toolkit's wheels lost their suffix in CUDA 13; those of other products keep one.
func wheelPackages(names []string, layout int) map[string]Version {
	versions := map[string]Version{}
	for _, file := range names {
		record, ok := strings.CutSuffix(file, ".dist-info")
		if !ok {
			continue
		}
		name, version, _ := strings.Cut(record, "-")
		name, for12 := strings.CutSuffix(name, "_cu12")
		name, for13 := strings.CutSuffix(name, "_cu13")
		name, nvidia := strings.CutPrefix(name, "nvidia_")
		if for13 || layout == cuda12 && for12 || layout == cuda13 && nvidia && !for12 {
			versions[packageKey(name)] = ParseVersion(version)
		}
	}
	return versions
}

// condaPackages reads names like "cuda-nvrtc-13.2.51-hecca717_0.json".
func condaPackages(names []string) map[string]Version {
	versions := map[string]Version{}
	for _, file := range names {
		fields := strings.Split(file, "-")
		if len(fields) < 3 || fields[0] == "gdb" { // not cuda-gdb
			continue
		}
		key, version := packageKey(strings.Join(fields[:len(fields)-2], "-")), ParseVersion(fields[len(fields)-2])
		if version.Compare(versions[key]) > 0 {
			versions[key] = version
		}
	}
	return versions
}

// toolkitPackages reads a toolkit's version.json.
func toolkitPackages(text string) map[string]Version {
	var records map[string]struct{ Version string }
	_ = json.Unmarshal([]byte(text), &records) // without it, versions come from elsewhere
	versions := map[string]Version{}
	for name, record := range records {
		versions[packageKey(name)] = ParseVersion(record.Version)
	}
	return versions
}

// packageKey reduces the names that pip, conda and the toolkit have for one package to one word.
func packageKey(name string) string {
	name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
	name = strings.TrimPrefix(strings.TrimPrefix(name, "cuda_"), "lib")
	for _, suffix := range []string{"_linux_64", "_linux_aarch64", "_win_64", "_win_arm64", "_dev", "_static", "_impl", "_tools"} {
		name = strings.TrimSuffix(name, suffix)
	}
	if name == "runtime" {
		return "cudart"
	}
	return name
}
