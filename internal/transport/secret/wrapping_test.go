package secret

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatIsCopiedWithASecretIsRefusedOrKeptExactly(t *testing.T) {
	word := New().Reveal()
	for form, cause := range map[string]string{
		`"%s"`: "quotes", `'%s'`: "quotes", "`%s`": "quotes", `SECRET=%s`: "a name", `TICKMESH_SECRET="%s"`: "a name", `{"secret":"%s"}`: "a name",
		`backend:%s`: "a backend's", `%s,`: "punctuation", `"%s`: "punctuation", `<%s>`: "punctuation", `%s\n`: "an escape",
	} {
		content := fmt.Sprintf(form, word)
		if _, err := Parse([]byte(content + "\n")); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), word[:16]) {
			t.Errorf("%s: got %v, want %q", form, err, cause)
		}
		kept, err := Parse([]byte("exactly " + content + "\r\n"))
		if want := (&Secret{func() string { return content }}); err != nil || kept.TokenKey() != want.TokenKey() {
			t.Errorf("%s does not give the keys of all its characters: %v", form, err)
		} else if must(Parse([]byte(kept.Reveal()))).TokenKey() != want.TokenKey() {
			t.Errorf("%s reads back differently", form)
		}
	}
	for _, own := range []string{"q3+/Zk1v8yW0aXN0ZWQgaW4gYSBmaWxlIGhlcmUhISE=", "prod-" + word, `k#9"x!` + word[:30] + `'`} {
		if s, err := Parse([]byte(own)); err != nil || s.Reveal() != own {
			t.Errorf("%s: %v", own, err)
		}
	}
}

func TestASecretWithQuotesCanKeepItsKeys(t *testing.T) {
	const released = "a9bf82e62bdbdfd521da82c9e5da91ce49a8db682d8fa1c25bb81caf043044b6" // by tickmesh 0.1.0
	if got := must(Parse([]byte(`exactly "0123456789abcdef0123456789abcdef"`))).AdminToken(); got != released {
		t.Errorf("the admin token is %s", got)
	}
}
