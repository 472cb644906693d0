package profile_test

import (
	"log"
	"net/http"
	"os"

	"github.com/purecuda/purecuda/core/profile"
)

func ExampleStart() {
	recording, err := profile.Start(nil)
	if err != nil {
		log.Fatal(err)
	}

	// Use the GPU, and wait for its work.

	p, err := recording.Stop()
	if err != nil {
		log.Fatal(err)
	}
	if err := p.WriteSummary(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func ExampleHandler() {
	// go tool pprof -http localhost:8080 'http://localhost:6060/debug/gpu/profile?seconds=5'
	http.Handle("/debug/gpu/", profile.Handler())
	log.Fatal(http.ListenAndServe("localhost:6060", nil))
}

func ExampleBegin() {
	defer profile.Begin("decode").End()
}
