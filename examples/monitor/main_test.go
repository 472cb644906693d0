package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/testing/standin/nvmlstandin"
	"github.com/purecuda/purecuda/nvml"
)

func TestScrape(t *testing.T) {
	if !nvmlstandin.Isolate(t, nil) {
		return
	}
	scrape := func() *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return response
	}
	const first = `{uuid="a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae01"`
	text := scrape().Body.String()
	assert.Contains(t, text, "# TYPE gpu_utilization_ratio gauge\ngpu_utilization_ratio"+first+"} 0.87\n")
	assert.Contains(t, text, "# TYPE gpu_energy_joules_total counter\ngpu_energy_joules_total"+first+"} 9876543.21\n")
	assert.Contains(t, text, "gpu_clock_hertz"+first+`,clock="sm"} 1510000000`)
	assert.Equal(t, 3, strings.Count(text, "gpu_info{"))
	assert.Equal(t, 1, strings.Count(text, "gpu_utilization_ratio{"), "only one GPU reports it")

	nvmlstandin.Forbid(t, nvmlstandin.Partitioned)
	assert.Equal(t, 2, strings.Count(scrape().Body.String(), "gpu_info{"))
	nvmlstandin.Fail(t, "nvmlDeviceGetName", nvml.ErrGPUIsLost)
	assert.Equal(t, http.StatusInternalServerError, scrape().Code)
}
