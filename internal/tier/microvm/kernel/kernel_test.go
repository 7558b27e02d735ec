//go:build linux

package kernel

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// vmlinux is an ELF header, and a kernel's banner after the format from which that is printed.
func vmlinux(release string) []byte {
	header, _ := binary.Append(nil, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1,
	})
	return append(header, "Linux version %s (%s)\x00Linux version "+release+" (builder)\x00"...)
}

func bzImage(payload []byte) []byte {
	image := make([]byte, 3*512+7)
	image[0x1f1] = 2
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x248:], 7)
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)))
	return slices.Concat(image, payload, []byte("the decompressor"))
}

func packed(content []byte, open func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := open(&out)
	_, _ = w.Write(content) // a buffer never fails
	_ = w.Close()
	return out.Bytes()
}

func packings() map[string][]byte {
	image := vmlinux("6.12.1-test")
	size := binary.LittleEndian.AppendUint32(nil, uint32(len(image)))
	return map[string][]byte{
		"none": image,
		"gzip": bzImage(packed(image, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })),
		"zstd": bzImage(append(packed(image, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }), size...)),
		"lz4": bzImage(append(packed(image, func(w io.Writer) io.WriteCloser {
			z := lz4.NewWriter(w)
			_ = z.Apply(lz4.LegacyOption(true)) // it is valid
			return z
		}), size...)),
	}
}

func prepare(t *testing.T, home string, content []byte) (*Kernel, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "vmlinuz")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return Prepare(t.Context(), home, Source{Files: []string{file}}, func(string) {})
}

func TestEachPacking(t *testing.T) {
	home, all := t.TempDir(), packings()
	xz := exec.Command("xz", "--x86", "--lzma2", "--check=crc32")
	xz.Stdin = bytes.NewReader(all["none"])
	if out, err := xz.Output(); err == nil {
		all["xz"] = bzImage(append(out, 0, 0, 0, 1))
	} else if os.Getenv("CI") != "" {
		t.Fatalf("missing: xz: %v", err)
	}
	for name, content := range all {
		if _, err := prepare(t, home, content); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		k, err := Find(home)
		if err != nil {
			t.Fatal(err)
		}
		image, _ := os.ReadFile(k.Image())
		if entries, _ := os.ReadDir(home); !bytes.Equal(image, all["none"]) || k.Release != "6.12.1-test" || k.SHA256 != digest(content) || len(entries) != 2 {
			t.Errorf("%s: got %+v among %v", name, k, entries)
		}
	}
	if _, err := prepare(t, home, vmlinux("5.10.0")); err == nil || !strings.Contains(err.Error(), "5.15 or later") {
		t.Errorf("an old kernel gave %v", err)
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	home := t.TempDir()
	k, err := prepare(t, home, vmlinux("6.1.0"))
	if err != nil || os.WriteFile(filepath.Join(k.dir, manifestFile), []byte(`{"version": 2}`), 0o600) != nil {
		t.Fatal(err)
	}
	if _, err := Find(home); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestModulesFollowWhatTheyNeed(t *testing.T) {
	k := Kernel{Modules: map[string]Module{"top": {Needs: []string{"middle", "built_in", "base"}}, "middle": {Needs: []string{"base", "top"}}, "base": {}, "unused": {}}}
	if got := k.ModuleFiles("built_in", "top", "base"); !slices.Equal(got, []string{"base.ko", "middle.ko", "top.ko"}) {
		t.Errorf("got %v", got)
	}
}

const ubuntu = `linux-image-virtual
  Depends: linux-image-6.8.0-1-generic
linux-image-6.8.0-1-generic
  Depends: kmod
  Depends: linux-modules-6.8.0-1-generic
kmod
linux-modules-6.8.0-1-generic
 |Depends: linux-image-unsigned-6.8.0-1-generic
linux-image-unsigned-6.8.0-1-generic
linux-image-6.8.0-2-generic
`

func TestOneReleasesPackagesAreChosen(t *testing.T) {
	if got := kernelPackages(ubuntu); !slices.Equal(got, []string{"linux-image-6.8.0-1-generic", "linux-modules-6.8.0-1-generic"}) {
		t.Errorf("got %v", got)
	}
}

func FuzzWhatIsRead(f *testing.F) {
	for _, content := range packings() {
		f.Add(content)
	}
	f.Add([]byte(ubuntu))
	f.Fuzz(func(t *testing.T, content []byte) {
		if image, err := unpackImage(t.Context(), content); err == nil && !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
			t.Errorf("it took %q for a kernel", image)
		}
		// A release becomes part of a path, and a package an argument.
		if release := releaseOf(content); strings.ContainsAny(release, "/ \n\x00") || strings.HasPrefix(release, ".") {
			t.Errorf("the release is %q", release)
		}
		for _, name := range kernelPackages(string(content)) {
			if !strings.HasPrefix(name, "linux-") {
				t.Errorf("a package is %q", name)
			}
		}
		_, _, _ = describeModule(content)
	})
}
