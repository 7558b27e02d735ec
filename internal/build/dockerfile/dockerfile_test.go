//go:build linux

package dockerfile

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleContext(t testing.TB) *Context {
	dir := t.TempDir() + "/context"
	for _, name := range []string{"a.txt", "b.txt", ".env", "src/x", "src/x.log", "cache/gone", "cache/kept", "state/key", "../outside"} {
		must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700))
		must(t, os.WriteFile(dir+"/"+name, []byte(name), 0o600))
	}
	for name, target := range map[string]string{"in": "src", "out": "../outside", "up": "..", "hidden": ".env"} {
		must(t, os.Symlink(target, dir+"/"+name))
	}
	packed, err := os.Create(dir + "/packed")
	must(t, err)
	archive := tar.NewWriter(packed)
	must(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "a"}), archive.Close(), packed.Close()))
	must(t, os.WriteFile(dir+"/.dockerignore", []byte("\uFEFF.*\r\n**/*.log\r\ncache\r\n!cache/kept\r\n"), 0o600))
	c, err := OpenContext(dir, dir+"/Dockerfile", dir+"/state")
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// describe returns the base, and a line for each step with the names in its archive.
func describe(c *Context, text string) (string, error) {
	file, err := Parse(strings.NewReader(text), map[string]string{"GIVEN": "yes"})
	if err != nil {
		return "", err
	}
	plan, err := file.Plan([]string{"PATH=/bin"}, c)
	if err != nil {
		return "", err
	}
	lines := []string{file.Base}
	for _, step := range plan.Steps {
		more := step.Env
		if step.FilesHash != "" {
			packed, _ := plan.Files(step.FilesHash)
			for archive := tar.NewReader(packed); ; {
				h, err := archive.Next()
				if errors.Is(err, io.EOF) {
					break
				} else if err != nil {
					return "", err
				}
				more = append(more, h.Name)
			}
		}
		lines = append(lines, fmt.Sprintf("%s %q %s", step.Type, step.Args, more))
	}
	return strings.Join(lines, "\n"), nil
}

const sample = `# syntax=docker/dockerfile:1
ARG TAG=12 UNSEEN=1
FROM --platform=$BUILDPLATFORM debian:$TAG AS only
ARG TAG GIVEN=no A=arg
ENV A="one two" PATH=/opt:$PATH B=$A$UNSEEN
ENV OLD style of $A
LABEL a=b
RUN echo $A \
 # a comment
 done
SHELL ["/bin/bash", "-ec"]
RUN ["echo", "$A"]
RUN <<EOF
echo 1
EOF
RUN cat <<'EOF' >a
$A
EOF
WORKDIR /v$TAG
USER app
COPY . .
COPY --chown=app --chmod=600 /a.txt /renamed
ADD ["*.txt", "no*", "in", "./"]
`

func TestPlan(t *testing.T) {
	const want = `debian:12
ENV ["A" "one two" "PATH" "/opt:/bin" "B" "arg"] []
ENV ["OLD" "style of one two"] []
RUN ["/bin/sh" "-c" "echo $A  done"] [TAG=12 GIVEN=yes]
RUN ["echo" "$A"] [TAG=12 GIVEN=yes]
RUN ["/bin/bash" "-ec" "echo 1\n"] [TAG=12 GIVEN=yes]
RUN ["/bin/bash" "-ec" "cat <<'EOF' >a\n$A\nEOF"] [TAG=12 GIVEN=yes]
WORKDIR ["/v12"] []
USER ["app"] []
COPY ["." "." "" ""] [a.txt b.txt cache/kept hidden in out packed src src/x up]
COPY ["a.txt" "/renamed" "app" "600"] [a.txt]
COPY ["." "./" "" ""] [a.txt b.txt x]`
	c := sampleContext(t)
	for name, text := range map[string]string{
		"plain":       sample,
		"Windows":     "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"old Mac":     strings.ReplaceAll(sample, "\n", "\r"),
		"lower case":  strings.NewReplacer("\nFROM", "\nfrom", "\nRUN", "\nrun", "\nCOPY", "\nCopy", "\nENV", "\nenv", " AS ", " as ").Replace(sample),
		"blank lines": strings.NewReplacer("\nRUN", "\n\n \nRUN", "\\\n", "\\ \n\n").Replace(sample),
	} {
		if got, err := describe(c, text); got != want {
			t.Errorf("%s: got %v\n%s\nwant\n%s", name, err, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	c := sampleContext(t)
	refused := func(text string, parts ...string) {
		_, err := describe(c, text)
		for _, part := range parts {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%q: got %v, want %q", text, err, part)
			}
		}
	}
	for text, want := range map[string]string{
		"": "no instructions", "ARG A": "no FROM", "RUN a": "before FROM", "F\x00": "UTF-16", "FROM $NO": "one image",
		"FROM scratch": "image import", "FROM /home": "no path outside", "FROM --platform=linux/mips a": "drop --platform",
	} {
		refused(text, want)
	}
	for line, want := range map[string]string{
		"FROM b": "one stage", "COPY --from=b a b": "one stage", "RUN --mount=type=cache a": "--mount is not", "RUN --network=host a": "--allow",
		"ONBUILD RUN a": "not supported", "RNU a": "spelling", "RUN": "no argument", "RUN []": "no argument", "ENV A": "two arguments", "SHELL bash": "JSON",
		"RUN <<EOF": "unterminated", "COPY <<EOF /a\nEOF": "RUN cat", "RUN <<EOF\n#!/a\nEOF": "name the program", "ENV A=\"": "matching",
		"COPY a.txt": "a destination", "COPY --chmod=+x a.txt /": "octal", "ADD https://example.com/a /": "URL", "ADD packed /": "would unpack",
		"COPY ../outside /": "outside the context", "COPY out /": "leaves the context", "COPY up/outside /": "leaves the context",
		"COPY .env /": ".dockerignore", "COPY hidden /": ".dockerignore", "COPY state/key /": "hotcell's own",
		"COPY no /": "not in the context", "COPY no* /": "nothing in the context",
	} {
		refused("FROM a\n\n"+line+"\n", "line 3", want)
	}
}

func FuzzPlan(f *testing.F) {
	f.Add(sample)
	c := sampleContext(f)
	f.Fuzz(func(_ *testing.T, text string) { _, _ = describe(c, text) })
}
