package python

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
)

// ErrNotFound is matched by the error for a machine with no Python to embed.
var ErrNotFound = errors.New("no Python to embed")

// installation is what python3 says about itself.
type installation struct {
	Program, Home string
	Path          []string
	Library       string // a path, or just a name if there is no such file
}

// A program linked statically names an archive as its library, so the name of the
// shared one is worked out.
const question = `
import json, os, sys, sysconfig
value = sysconfig.get_config_var
name = f"libpython{value('LDVERSION')}.so.1.0"
paths = [os.path.join(folder, name) for folder in (os.path.join(sys.base_prefix, "lib"), value("LIBDIR")) if folder]
print(json.dumps({
    "Program": sys.executable,
    "Home": sys.base_prefix + os.pathsep + sys.base_exec_prefix,
    "Path": [folder for folder in sys.path if os.path.isdir(folder)],
    "Library": next(filter(os.path.exists, paths), name),
}))
`

func locate() (*installation, error) {
	program, err := exec.LookPath("python3")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	answer, err := exec.Command(program, "-c", question).Output()
	where := new(installation)
	if err == nil {
		err = json.Unmarshal(answer, where)
	}
	if err != nil {
		return nil, fmt.Errorf("ask %s where it is installed: %w", program, err)
	}
	return where, nil
}
