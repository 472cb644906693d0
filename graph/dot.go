package graph

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/purecuda/purecuda/cuda"
)

// WriteDOT writes the graph in the language of Graphviz. details adds to the kinds
// and names of nodes: zero, or a union of flags such as
// [cuda.GraphDebugDotFlagsVerbose]. The driver needs a temporary file for it.
func (g *Graph) WriteDOT(w io.Writer, details cuda.GraphDebugDotFlags) error {
	if err := g.acquire(); err != nil {
		return err
	}
	defer g.release()
	if w == nil {
		return errors.New("the writer for the DOT text is nil")
	}
	text, err := g.dot(details)
	if err == nil {
		_, err = w.Write(text)
	}
	if err != nil {
		return fmt.Errorf("write a graph as DOT: %w", err)
	}
	return nil
}

func (g *Graph) dot(details cuda.GraphDebugDotFlags) (text []byte, err error) {
	dir, err := os.MkdirTemp("", "purecuda")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "graph.dot")
	if err := g.inContext(g.tree.ctx, func() error { return cuda.GraphDebugDotPrint(g.handle, path, uint32(details)) }); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
