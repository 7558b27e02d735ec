package registry

import "testing"

func FuzzParseMirror(f *testing.F) {
	for _, text := range []string{"mirror.test:5000", "https://mirror.test/v2/", "http://ann:secret@mirror.test", "file:///etc", "://"} {
		f.Add(text)
	}
	_, usual := ParseMirror("")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseMirror(text)
		if err != nil && err.Error() != usual.Error() {
			t.Errorf("the error depends on the text, which may hold a password: %v", err)
		} else if err == nil && (u.Host == "" || u.User != nil || u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https") {
			t.Errorf("accepted %#v", u)
		}
	})
}
