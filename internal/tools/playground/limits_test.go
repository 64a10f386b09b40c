package playground

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheLargestRequest(t *testing.T) {
	handler := route(func(context.Context, struct{}) (string, error) { return "done", nil })
	for size, want := range map[int]int{4 << 10: http.StatusOK, 4<<10 + 1: http.StatusBadRequest} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "http://127.0.0.1/api/join", strings.NewReader("{"+strings.Repeat(" ", size-2)+"}")))
		if reply.Code != want {
			t.Errorf("%d bytes get %d: %s", size, reply.Code, reply.Body)
		}
	}
}
