package main

import (
	"os"

	"github.com/purecuda/purecuda/core/profile"
)

// profileVariable makes a Go worker record a profile for as long as it lives. That is
// a process of its own, because CUPTI stays in one that it has entered.
const profileVariable = "PURECUDA_BENCH_PROFILE"

func profileIfAsked() (err error) {
	if os.Getenv(profileVariable) != "" {
		_, err = profile.Start(nil)
	}
	return err
}
