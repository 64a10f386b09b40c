package secret

import "testing"

func FuzzBackendOf(f *testing.F) {
	for _, user := range []string{"backend", "backend.", "backend.billing", "backend.A.b"} {
		f.Add(user)
	}
	s := New()
	f.Fuzz(func(t *testing.T, user string) {
		name, ok := BackendOf(user)
		if again, _ := s.Backend(name); ok && again != user {
			t.Errorf("%q is the backend %q, whose user is %q", user, name, again)
		}
	})
}
