package profile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"time"
)

// Handler serves profiles as net/http/pprof does. The last element of the path
// chooses what it serves, so it can be mounted under any prefix:
//
//	profile?seconds=30   [Profile.WritePprof]
//	trace?seconds=1      [Profile.WriteTrace]
//	summary?seconds=5    [Profile.WriteSummary]
//	memory               [WriteMemory]
//
// Those are the default times, and a fraction is allowed. The status is 409 while
// another recording runs, and 503 if none can start. It checks no credentials, and
// a profile shows names and paths from the program.
func Handler() http.Handler { return http.HandlerFunc(serve) }

const (
	plainText = "text/plain; charset=utf-8"
	pages     = "profile?seconds=30\ntrace?seconds=1\nsummary?seconds=5\nmemory\n"
	longest   = 24 * time.Hour
)

// format is one way to serve a recording.
type format struct {
	write       func(*Profile, io.Writer) error
	duration    time.Duration
	contentType string
	file        string // empty if a browser should show it
}

var formats = map[string]format{
	"profile": {(*Profile).WritePprof, 30 * time.Second, "application/octet-stream", "gpu.pprof"},
	"trace":   {(*Profile).WriteTrace, time.Second, "application/json", "gpu.json"},
	"summary": {(*Profile).WriteSummary, 5 * time.Second, plainText, ""},
}

func serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, page := path.Split(r.URL.Path)
	f, records := formats[page]
	switch {
	case records:
		serveRecording(w, r, f)
	case page == "memory":
		var b bytes.Buffer
		if err := WriteMemory(&b); err != nil {
			serveError(w, http.StatusServiceUnavailable, err)
			return
		}
		setContent(w, "application/octet-stream", "gpu-memory.pprof")
		_, _ = b.WriteTo(w) // which fails only if the client has gone
	case page == "":
		setContent(w, plainText, "")
		_, _ = io.WriteString(w, pages)
	default:
		serveError(w, http.StatusNotFound, errors.New("there is no such GPU profile; ask for profile, trace, summary or memory"))
	}
}

func serveRecording(w http.ResponseWriter, r *http.Request, f format) {
	if text := r.URL.Query().Get("seconds"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if valid := err == nil && seconds > 0 && seconds <= longest.Seconds(); !valid {
			serveError(w, http.StatusBadRequest, fmt.Errorf("seconds is %q, and must be a number above 0 and at most %v", text, longest.Seconds()))
			return
		}
		f.duration = time.Duration(seconds * float64(time.Second))
	}
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout > 0 {
		const toStartAndStop = 10 * time.Second
		deadline := time.Now().Add(f.duration + toStartAndStop + server.WriteTimeout)
		_ = http.NewResponseController(w).SetWriteDeadline(deadline) // a wrapped w may not allow it
	}
	recording, err := Start(nil)
	if errors.Is(err, ErrRunning) {
		serveError(w, http.StatusConflict, err)
		return
	} else if err != nil {
		serveError(w, http.StatusServiceUnavailable, err)
		return
	}
	select {
	case <-time.After(f.duration):
	case <-r.Context().Done():
	}
	p, err := recording.Stop()
	if err != nil {
		serveError(w, http.StatusInternalServerError, err)
		return
	}
	setContent(w, f.contentType, f.file)
	_ = f.write(p, w) // which fails only if the client has gone
}

func setContent(w http.ResponseWriter, contentType, file string) {
	w.Header().Set("Content-Type", contentType)
	if file != "" {
		w.Header().Set("Content-Disposition", `attachment; filename="`+file+`"`)
	}
}

func serveError(w http.ResponseWriter, status int, err error) {
	w.Header().Set("X-Go-Pprof", "1") // which makes go tool pprof print the message
	http.Error(w, err.Error(), status)
}
