package egress

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func TestRecognize(t *testing.T) {
	for _, c := range []struct {
		seen string
		port uint16
		via  receipt.Via
		sure bool
	}{
		{"", 443, receipt.TCP, true},
		{"\x16\x03", 8443, receipt.TLS, true},
		{"\x14\x03", 8443, receipt.TLS, true},
		{"\x17\x03", 8443, receipt.TLS, true},
		{"\x16", 8443, receipt.TCP, false},
		{"\x16\x00", 8443, receipt.TCP, false},
		{"\x16\x10", 8443, receipt.TCP, true},
		{"\x16\x02\x01\x02\x00\x01", 8443, receipt.TLS, true},
		{"\x15\x02\x01\x00\x02\x01", 8443, receipt.TLS, true},
		{"\x16\x01\x00\x00\x07\x00", 27017, receipt.TCP, true}, // a length, and a request's id
		{"\x16\x00", 443, receipt.TLS, true},
		{"\x80", 443, receipt.TLS, true},
		{"\x80", 8443, receipt.TCP, true},
		{"GET / HTTP/1.1\r\n", 5432, receipt.HTTP, true},
		{"PRI * HTTP/2.0\r\n", 80, receipt.HTTP, true},
		{"GET /unfinished", 80, receipt.HTTP, false},
		{"GET /key\r\n", 6379, receipt.TCP, true},
		{"SSH-2.0-x\r\n", 22, receipt.TCP, true},
		{"PING\r\nGET / HTTP/1.1\r\n", 6379, receipt.TCP, true},
		{"\x00\x00\x00\x08\x04\xd2\x16\x2f", 5432, receipt.TCP, true},
	} {
		if via, sure := recognize([]byte(c.seen), c.port); via != c.via || sure != c.sure {
			t.Errorf("%q on port %d: got %s, %t", c.seen, c.port, via, sure)
		}
	}
}

// sniff does with a connection's bytes what the gateway does. It returns what they
// were taken for, and what the next stage got of them.
func sniff(conn *pieces, port uint16) (receipt.Via, []byte, error) {
	o := &opening{Conn: conn}
	_ = o.more()
	via := o.protocol(port)
	var passed bytes.Buffer
	var out io.Writer = &passed
	if via == receipt.TCP {
		out = &guard{Writer: out}
	}
	_, err := buffers.Copy(out, o)
	return via, passed.Bytes(), err
}

func TestNoRequestIsTunnelledHoweverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request := rapid.StringMatching(`[ \t\r\n]{0,3}[A-Za-z-]{1,8}[ \t]{1,2}(/|\*|x:)[!-~é]{0,30}[ \t]{1,2}(HTTP|http|hTTp)/1\.[01]\r?\n`).Draw(t, "line")
		sizes := rapid.SliceOf(rapid.ByteMax(8)).Draw(t, "sizes")
		via, passed, err := sniff(split([]byte(request+"Host: b.test\r\n\r\n"), sizes), 80)
		if via != receipt.HTTP && (!errors.Is(err, errDisguised) || bytes.Contains(bytes.ToLower(passed), []byte("http/1"))) {
			t.Fatalf("taken for %s, and %q was passed on: %v", via, passed, err)
		}
	})
}

// These are what Python's str.split drops, and with it that language's HTTP server.
func TestGuardSkipsWhatServersTakeForBlank(t *testing.T) {
	for _, blank := range []byte(" \t\r\n\v\f\x1c\x1d\x1e\x1f\x85\xa0") {
		request := append([]byte{blank}, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"...)
		if via, _, err := sniff(split(request, nil), 80); via != receipt.HTTP && !errors.Is(err, errDisguised) {
			t.Errorf("a request after %#02x was tunnelled", blank)
		}
	}
}

func TestOtherProtocolsPassHoweverTheyAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]string{"SSH-2.0-x\r\n", "*1\r\n", "EHLO a.test\r\n", "app.http/1xx 1 1700000000\n", "\x00\x00\x00\x08", "\x16\x00\n"}).Draw(t, "first")
		sent := first + "GET / HTTP/1.1\r\n"
		via, passed, err := sniff(split([]byte(sent), rapid.SliceOf(rapid.ByteMax(8)).Draw(t, "sizes")), 22)
		if via != receipt.TCP || string(passed) != sent || err != nil {
			t.Fatalf("taken for %s, and %q was passed on: %v", via, passed, err)
		}
	})
}

func TestOpeningIsBounded(t *testing.T) {
	o := &opening{Conn: split([]byte("GET /"+strings.Repeat("a", 8*maxOpening)), nil)}
	check(t, o.more())
	if via := o.protocol(80); via != receipt.HTTP || len(o.seen) > 2*maxOpening {
		t.Errorf("taken for %s after %d bytes", via, len(o.seen))
	}
}

func FuzzSniff(f *testing.F) {
	for _, seed := range []string{"GET / HTTP/1.1\r\n", "\r\nget\t/ http/1.0\n", "\x16\x03\x01", "SSH-2.0-x\r\nHTTP/"} {
		f.Add([]byte(seed), []byte{0, 3, 1}, uint16(80))
	}
	f.Fuzz(func(t *testing.T, sent, sizes []byte, port uint16) {
		via, passed, err := sniff(split(sent, sizes), port)
		if !bytes.HasPrefix(sent, passed) || err == nil && len(passed) != len(sent) {
			t.Fatalf("%q became %q: %v", sent, passed, err)
		}
		line, _, _ := bytes.Cut(bytes.TrimLeft(passed, " \t\r\n"), []byte("\n"))
		if via == receipt.TCP && len(line) > 0 && line[0] >= 'A' && line[0] <= 'z' && bytes.Contains(line, []byte("HTTP/")) {
			t.Errorf("the request line %q was tunnelled", line)
		}
	})
}
