package egress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "github.com/hotcell-sandbox/hotcell/test/seeded"

	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
)

func maskerOf(secrets ...string) *secret.Masker {
	m := new(secret.Masker)
	for _, value := range secrets {
		m.Add(value)
	}
	return m
}

func stars(text string) string { return strings.Repeat("*", len(text)) }

func masked(m *secret.Masker, body io.Reader) io.Reader {
	return &maskedBody{ReadCloser: io.NopCloser(body), masker: m, reply: new(http.Response)}
}

func TestNoSpellingSurvivesAnyChunking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// With few letters, secrets overlap themselves and what is around them. An
		// asterisk is left out, as masking could spell such a secret by chance.
		secret := rapid.StringMatching(`[ab]{4,12}|[!-)+-~é][ -)+-~é]{3,40}`).Draw(t, "secret")
		around := rapid.OneOf(rapid.StringMatching(`[ab]{0,9}`), rapid.String(), rapid.Just(secret), rapid.Just(secret[:3]))
		before, after := around.Draw(t, "before"), around.Draw(t, "after")
		quoted, _ := json.Marshal(secret)
		spelling := rapid.SampledFrom([]string{
			secret, url.QueryEscape(secret), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`),
			encode(secret), encode("u:" + secret), encode("me:" + secret + "x"), encode("you:" + secret + "xy"),
		}).Draw(t, "spelling")
		sent := before + spelling + after
		body := masked(maskerOf(secret), split([]byte(sent), rapid.SliceOf(rapid.ByteMax(12)).Draw(t, "sizes")))
		if rapid.Bool().Draw(t, "small reads") {
			body = iotest.OneByteReader(body)
		}
		got, err := io.ReadAll(body)
		if err != nil || len(got) != len(sent) || strings.Contains(string(got), secret) || strings.Contains(string(got), spelling) {
			t.Fatalf("%q became %q: %v", sent, got, err)
		}
		for i := range got {
			if got[i] != sent[i] && got[i] != '*' {
				t.Fatalf("%q was garbled to %q", sent, got)
			}
		}
	})
}

func TestSecretWithinAnotherIsMaskedWhole(t *testing.T) {
	const short, long = "key-id", "key-id:and-the-password"
	for cut := range byte(len(long)) {
		got, err := io.ReadAll(masked(maskerOf(short, long), split([]byte(long), []byte{cut})))
		if err != nil || string(got) != stars(long) {
			t.Fatalf("cut after %d bytes: got %q, %v", cut+1, got, err)
		}
	}
}

func TestOnlyTheStartOfASecretIsHeldBack(t *testing.T) {
	for sent, want := range map[string]string{
		"data: 1\n\n":            "data: 1\n\n",
		"data: " + token[:5]:     "data: ",
		"data: " + token:         "data: " + stars(token),
		token[:5] + " was not\n": token[:5] + " was not\n",
	} {
		source, p := &pieces{rest: [][]byte{[]byte(sent), []byte("later")}}, make([]byte, 100)
		if n, err := masked(maskerOf(token), source).Read(p); string(p[:n]) != want || err != nil || len(source.rest) != 1 {
			t.Errorf("of %q the first read gave %q, %v; want %q at once", sent, p[:n], err, want)
		}
	}
}

func TestHeldBytesFollowOnlyACleanEnd(t *testing.T) {
	sent := "x " + token[:8]
	if got, err := io.ReadAll(masked(maskerOf(token), strings.NewReader(sent))); string(got) != sent || err != nil {
		t.Errorf("at a clean end: %q, %v", got, err)
	}
	broken := io.MultiReader(strings.NewReader(sent), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got, err := io.ReadAll(masked(maskerOf(token), broken)); string(got) != "x " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("at a broken end: %q, %v", got, err)
	}
}

func TestEveryKindOfHeaderIsMasked(t *testing.T) {
	const secret = "s3cret-value"
	m := maskerOf(secret)
	echo := func() http.Header { return http.Header{"Echo": {"x", "is " + secret}, "X-S3cret-Value": {"1"}} }
	reply := &http.Response{Status: "200 " + secret, Header: echo(), Body: io.NopCloser(strings.NewReader("x"))}
	check(t, maskReply(m, reply, false))
	reply.Trailer = echo()
	_, err := io.ReadAll(reply.Body)
	check(t, err)
	interim := httptest.NewRecorder()
	maps.Copy(interim.Header(), echo())
	(&maskedWriter{interim, m}).WriteHeader(http.StatusEarlyHints)

	for kind, got := range map[string]http.Header{"headers": reply.Header, "trailers": reply.Trailer, "interim headers": interim.Header()} {
		if diff := cmp.Diff(http.Header{"Echo": {"x", "is " + stars(secret)}}, got); diff != "" {
			t.Errorf("%s: %s", kind, diff)
		}
	}
	if reply.Status != "200 "+stars(secret) {
		t.Errorf("the status is %q", reply.Status)
	}
}

func TestReplyThatCannotBeSearchedIsRefused(t *testing.T) {
	for _, c := range []struct {
		method, encodings string
		status            int
		refused           bool
	}{{"GET", "Identity", 200, false}, {"GET", "br", 200, true}, {"GET", "identity gzip", 200, true}, {"HEAD", "br", 200, false}, {"GET", "br", 304, false}} {
		reply := &http.Response{
			Request: &http.Request{Method: c.method}, Header: http.Header{"Content-Encoding": strings.Fields(c.encodings)}, Body: io.NopCloser(strings.NewReader("x")),
			ContentLength: -1, StatusCode: c.status,
		}
		if err := maskReply(maskerOf(token), reply, false); (err != nil) != c.refused {
			t.Errorf("%s with %s: %v", c.method, c.encodings, err)
		}
	}
}

func TestWebSocketIsHeldOnlyWithinAFrame(t *testing.T) {
	for _, header := range []string{"\x81\x7d", "\x81\x7e\x00\x7d", "\x81\x7f\x00\x00\x00\x00\x00\x00\x00\x7d"} {
		// It ends as the secret begins, and nothing follows for now.
		frame := header + fmt.Sprintf("%125s", token+token[:3])
		for cut := 1; cut < len(frame); cut++ {
			stalled := iotest.ErrReader(errors.New("the frame was held back"))
			body := masked(maskerOf(token), io.MultiReader(strings.NewReader(frame[:cut]), strings.NewReader(frame[cut:]), stalled)).(*maskedBody)
			body.frames = new(frames)
			got := make([]byte, len(frame))
			if _, err := io.ReadFull(body, got); err != nil || string(got) != strings.Replace(frame, token, stars(token), 1) {
				t.Fatalf("cut at %d: got %q, %v", cut, got, err)
			}
		}
	}
}
